package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/store"
)

const maxDevNodes = 9

// Each node takes three ports in a row.
const (
	clientPort = iota
	httpPort
	peerPort
	portsPerNode
)

type devCmd struct {
	Nodes    int    `default:"3" help:"The number of nodes."`
	Dir      string `placeholder:"DIR" help:"Keep the data here. Without it, the data is deleted at the end."`
	Port     int    `default:"7420" help:"The first port. Each node takes three in a row: client, HTTP and peer."`
	LogLevel string `default:"error" enum:"debug,info,warn,error" help:"One of ${enum}."`
}

// Validate is called by kong.
func (cmd *devCmd) Validate() error {
	if cmd.Nodes < 1 || cmd.Nodes > maxDevNodes {
		return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
	}
	if last := math.MaxUint16 + 1 - cmd.Nodes*portsPerNode; cmd.Port < 1 || cmd.Port > last {
		return fmt.Errorf("--port must be from 1 to %d", last)
	}
	return nil
}

// Run serves until SIGINT or SIGTERM, and prints the endpoints once they work.
func (cmd *devCmd) Run(ctx context.Context, a *app) (err error) {
	defer func() { err = a.loggedIfJSON(err) }()
	dir, fate := cmd.Dir, "kept in "+shown(cmd.Dir)
	if dir == "" {
		if dir, err = os.MkdirTemp("", "rangestore-dev-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		fate = "deleted at the end"
	}
	nodes := make([]node, cmd.Nodes)
	defer func() {
		var closing errgroup.Group
		for i := range nodes {
			closing.Go(nodes[i].close)
		}
		err = errors.Join(err, closing.Wait())
	}()
	if err := cmd.open(nodes, dir, newLogger(a.stderr, cmd.LogLevel, a.JSON)); err != nil {
		return err
	}

	serving, ctx := errgroup.WithContext(ctx)
	for i := range nodes {
		serving.Go(func() error { return nodes[i].serve(ctx) })
	}
	serving.Go(func() error {
		for _, n := range nodes {
			if err := n.store.Ready(ctx); ctx.Err() != nil {
				return nil
			} else if err != nil && !errors.Is(err, store.ErrRemoved) {
				return err
			}
		}
		endpoints, console := cmd.addrs(clientPort), "http://"+cmd.addrs(httpPort)[0]+"/"
		return a.report(struct {
			Endpoints []string `json:"endpoints"`
			Console   string   `json:"console"`
			Dir       string   `json:"dir"`
		}{endpoints, console, dir}, "ready at %s\nThe console is at %s\nThe data is %s. Ctrl-C stops.", strings.Join(endpoints, ","), console, fate)
	})
	return serving.Wait()
}

// open makes sure of every port before it opens the first directory.
func (cmd *devCmd) open(nodes []node, dir string, log hclog.Logger) error {
	if err := cmd.checkSize(dir); err != nil {
		return err
	}
	clients, https, peers := cmd.addrs(clientPort), cmd.addrs(httpPort), cmd.addrs(peerPort)
	for i := range nodes {
		if err := nodes[i].listen(clients[i], https[i]); err != nil {
			return err
		}
		if err := errors.Join(free(net.Listen("tcp", peers[i])), free(net.ListenPacket("udp", peers[i]))); err != nil {
			return fmt.Errorf("peer address: %w", err)
		}
	}
	for i := range nodes {
		opts := store.Options{Dir: filepath.Join(dir, devName(i)), Name: devName(i), Peer: peers[i], Logger: log.Named(devName(i))}
		if len(nodes) > 1 {
			opts.Join, opts.Expect = peers, len(nodes)
		}
		if err := nodes[i].open(opts); err != nil {
			return err
		}
	}
	return nil
}

// checkSize refuses the directory of a cluster with another number of nodes,
// which could wait for ever for its quorum.
func (cmd *devCmd) checkSize(dir string) error {
	found := 0
	for i := range maxDevNodes {
		if _, err := os.Stat(filepath.Join(dir, devName(i))); err == nil {
			found = i + 1
		}
	}
	if found != 0 && found != cmd.Nodes {
		return fmt.Errorf("%s holds a cluster of %d: give --nodes %[2]d, or another --dir", dir, found)
	}
	return nil
}

// addrs returns one kind of address of every node.
func (cmd *devCmd) addrs(kind int) []string {
	addrs := make([]string, cmd.Nodes)
	for i := range addrs {
		addrs[i] = fmt.Sprintf("127.0.0.1:%d", cmd.Port+i*portsPerNode+kind)
	}
	return addrs
}

func devName(i int) string { return fmt.Sprintf("n%d", i+1) }

// free gives back a port that was taken only to see that it can be.
func free(port io.Closer, err error) error {
	if err != nil {
		return err
	}
	return port.Close()
}
