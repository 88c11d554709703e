package testbed

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// networks numbers the networks of this process, so that several can coexist.
var networks atomic.Uint32

// network is a bridge in the run's namespace, with a namespace for each node.
// All peer traffic goes to proxies on the bridge's own address, so one chain
// sees it all: the source address names the caller, and the port the callee.
type network struct {
	name   string // of the bridge and of the nftables table
	subnet string // the first three bytes of every address
	dir    string // holds the files that keep the namespaces alive
	links  []string
}

// place is where a node runs.
type place struct {
	host, proxyHost    string
	client, http, peer string   // where it listens
	enter, flags       []string // go before and after its command
}

func newNetwork(dir string, nodes int) (*network, error) {
	id := networks.Add(1)
	w := &network{name: fmt.Sprint("bed", id), subnet: fmt.Sprintf("10.%d.%d", uint8(id>>8), uint8(id)), dir: dir}
	_, err := run(fmt.Sprintf(`table ip %s {
		counter dropped {}
		chain blocks { type filter hook input priority 0; }
	}`, w.name), "nft", "-f", "-")
	if err != nil {
		return nil, err
	}
	// A bridge with no address of its own takes one from a port, and changes it
	// as ports come and go.
	err = w.addLink(w.name, fmt.Sprintf(`link add %[1]s address 02:00:00:00:00:01 type bridge
		address add %[2]s/24 dev %[1]s
		link set %[1]s up`, w.name, w.gateway()))
	for i := 0; i < nodes && err == nil; i++ {
		err = w.addHost(i)
	}
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *network) gateway() string { return w.subnet + ".254" }

func (w *network) host(i int) string { return fmt.Sprintf("%s.%d", w.subnet, i+1) }

func (w *network) namespace(i int) string { return filepath.Join(w.dir, fmt.Sprint("net", i+1)) }

func (w *network) addLink(name, script string) error {
	_, err := run(script, "ip", "-batch", "-")
	if err == nil {
		w.links = append(w.links, name)
	}
	return err
}

func (w *network) addHost(i int) error {
	ns, link := w.namespace(i), fmt.Sprintf("%sn%d", w.name, i+1)
	if err := os.WriteFile(ns, nil, 0o600); err != nil {
		return err
	}
	if _, err := run("", "unshare", "--net="+ns, "true"); err != nil {
		return err
	}
	err := w.addLink(link, fmt.Sprintf(`link add %[1]s type veth peer name eth0 netns "%[2]s"
		link set %[1]s master %[3]s up`, link, ns, w.name))
	if err != nil {
		return err
	}
	_, err = run(fmt.Sprintf(`address add %s/24 dev eth0
		link set eth0 up
		link set lo up`, w.host(i)), "nsenter", "--net="+ns, tool("ip"), "-batch", "-")
	return err
}

// places returns a place for each node. On a nil network they are on loopback.
func (w *network) places(nodes int) ([]place, error) {
	if w == nil {
		return loopbackPlaces(nodes)
	}
	places := make([]place, nodes)
	for i := range places {
		host := w.host(i)
		places[i] = place{
			host: host, proxyHost: w.gateway(), client: host + ":7420", http: host + ":7421", peer: host + ":7422",
			enter: []string{tool("nsenter"), "--net=" + w.namespace(i)},
			flags: []string{"--insecure"}, // it is not loopback, though no route leads here
		}
	}
	return places, nil
}

func loopbackPlaces(nodes int) (places []place, err error) {
	addrs, err := procs.FreeAddrs(3 * nodes)
	for own := range slices.Chunk(addrs, 3) {
		places = append(places, place{proxyHost: "127.0.0.1", client: own[0], http: own[1], peer: own[2]})
	}
	return places, err
}

func (w *network) block(host string, port int) error {
	_, err := run("", "nft", fmt.Sprintf("add rule ip %s blocks ip saddr %s tcp dport %d counter name dropped drop", w.name, host, port))
	return err
}

func (w *network) heal() error {
	_, err := run("", "nft", "flush", "chain", "ip", w.name, "blocks")
	return err
}

func (w *network) dropped() (uint64, error) {
	out, err := run("", "nft", "--json", "list", "counter", "ip", w.name, "dropped")
	if err != nil {
		return 0, err
	}
	var listing struct {
		Nftables []struct{ Counter *struct{ Packets uint64 } }
	}
	if err := json.Unmarshal(out, &listing); err != nil {
		return 0, err
	}
	for _, object := range listing.Nftables {
		if object.Counter != nil {
			return object.Counter.Packets, nil
		}
	}
	return 0, fmt.Errorf("nft listed no counter: %s", out)
}

func (w *network) close() error {
	var script string
	for _, link := range w.links {
		script += "link delete " + link + "\n"
	}
	_, linkErr := run(script, "ip", "-batch", "-")
	_, tableErr := run("", "nft", "delete", "table", "ip", w.name)
	return errors.Join(linkErr, tableErr)
}
