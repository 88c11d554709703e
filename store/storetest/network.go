package storetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
)

// outside stands for whoever is not a node of the cluster, such as a client.
const outside = -1

// route is one direction between two nodes.
type route struct{ from, to int }

type faults struct {
	cut  []route // from cannot have a connection that it opened to to
	held []route // to does not get to read what from sent
}

// network is loopback TCP with faults.
type network struct {
	accepting sync.WaitGroup

	mu      sync.Mutex
	faults  faults
	changed chan struct{} // closed and replaced when faults change
	ports   []*port
	dialled map[*conn]route // open connections, by who opened them to whom
	callers map[string]int  // who dialled from an address, until the other end has asked
}

func newNetwork() *network {
	return &network{changed: make(chan struct{}), dialled: map[*conn]route{}, callers: map[string]int{}}
}

func (n *network) close() {
	for _, p := range n.ports {
		_ = p.socket.Close()
	}
	n.accepting.Wait()
}

// change edits the faults, and breaks the connections that are now cut.
func (n *network) change(edit func(*faults)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit(&n.faults)
	for c, r := range n.dialled {
		if slices.Contains(n.faults.cut, r) {
			c.sever()
		}
	}
	close(n.changed)
	n.changed = make(chan struct{})
}

// holds reports whether r is held, with a channel that is closed when that may change.
func (n *network) holds(r route) (bool, <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Contains(n.faults.held, r), n.changed
}

// routeTo returns the route from a node to addr, or an error if it is cut. The
// caller holds mu.
func (n *network) routeTo(from int, addr string) (route, error) {
	r := route{from, outside}
	if i := slices.IndexFunc(n.ports, func(p *port) bool { return p.addr() == addr }); i >= 0 {
		r.to = n.ports[i].node
	}
	if slices.Contains(n.faults.cut, r) {
		return r, fmt.Errorf("storetest: node %d is cut off from node %d", r.from, r.to)
	}
	return r, nil
}

func (n *network) dial(ctx context.Context, from int, addr string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	r, err := n.routeTo(from, addr)
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	c := newConn(n, socket, func() route { return route{r.to, r.from} })
	n.dialled[c] = r
	n.callers[ends(socket.LocalAddr(), socket.RemoteAddr())] = from
	return c, nil
}

// accepted wraps a connection that a node has accepted. Who called is looked up
// only once something has arrived, by when dial has noted it.
func (n *network) accepted(socket net.Conn, node int) net.Conn {
	return newConn(n, socket, func() route {
		n.mu.Lock()
		defer n.mu.Unlock()
		key := ends(socket.RemoteAddr(), socket.LocalAddr())
		from, ok := n.callers[key]
		if !ok {
			from = outside
		}
		delete(n.callers, key)
		return route{from, node}
	})
}

func (n *network) forget(c *conn) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.dialled, c)
}

func ends(caller, callee net.Addr) string { return caller.String() + ">" + callee.String() }

// attachment is one node's store.Network.
type attachment struct {
	network *network
	port    *port
}

func (a attachment) Listen(string) (net.Listener, error) { return a.port.listen(), nil }

func (a attachment) Dial(ctx context.Context, addr string) (net.Conn, error) {
	return a.network.dial(ctx, a.port.node, addr)
}
