// Package storetest runs rangestore clusters inside a test: real nodes, on real
// disks and loopback TCP, with faults on request.
//
// Nodes are numbered from 0. Everything is stopped when the test ends, and the
// nodes' logs are shown only if it failed. Methods that cannot do what is asked
// fail the test, so call those that start, stop or wait from its own goroutine.
package storetest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/server"
)

const (
	// patience bounds every wait. It is far more than a working cluster needs.
	patience     = 30 * time.Second
	pollInterval = 10 * time.Millisecond
	// askTimeout is how long a node that says it leads gets to prove it.
	askTimeout = 500 * time.Millisecond
)

// Options describes a cluster. The zero value is one node.
type Options struct {
	// Nodes is the number of nodes, all of them voters. 0 means 1.
	Nodes int
	// Configure, if set, may change the options of node i each time it starts.
	// It must leave Peer alone, and may wrap Network but not replace it.
	Configure func(i int, o *store.Options)
	// Stopped leaves it to the test to start the nodes.
	Stopped bool
	// APIs are served on every node's client port too, such as etcd's.
	APIs []server.API
}

// Cluster is a set of nodes and the network between them.
type Cluster struct {
	t       testing.TB
	opts    Options
	root    string
	network *network
	logs    *logTail
	logger  hclog.Logger

	mu     sync.Mutex
	nodes  []*node
	client *client.Client
	secret kv.Secret // of the node that started last
}

// node is one place in the cluster. Its directory and ports outlive restarts.
type node struct {
	name, dir            string
	peerPort, clientPort *port
	run                  *run // nil while stopped; guarded by Cluster.mu
}

// run is a node from one start to the next stop.
type run struct {
	store  *store.Store
	server *server.Server
	served chan error
}

// New starts a cluster and waits until every node is ready.
func New(t testing.TB, opts Options) *Cluster {
	t.Helper()
	opts.Nodes = max(opts.Nodes, 1)
	c := &Cluster{t: t, opts: opts, root: t.TempDir(), network: newNetwork(), logs: &logTail{}}
	c.logger = hclog.New(&hclog.LoggerOptions{Output: c.logs, Level: hclog.Info, TimeFormat: "15:04:05.000"})
	t.Cleanup(c.close)
	for range opts.Nodes {
		c.addNode()
	}
	if !opts.Stopped {
		for i := range opts.Nodes {
			c.Start(i)
		}
		c.WaitReady()
	}
	return c
}

// Add starts one more node, with the same Join and Expect as the first ones, and
// returns its number. It does not wait for the node to be ready.
func (c *Cluster) Add() int {
	c.t.Helper()
	i := c.addNode()
	c.Start(i)
	return i
}

// Start starts a stopped node. It does not wait for it to be ready, since there
// may be no quorum; see [Cluster.WaitReady].
func (c *Cluster) Start(i int) {
	c.t.Helper()
	n := c.node(i)
	if c.running(i) != nil {
		c.t.Fatalf("storetest: node %d is already running", i)
	}
	opts := store.Options{
		Dir: n.dir, Name: n.name, Expect: c.opts.Nodes,
		Peer: c.PeerAddr(i), ClientAddr: n.clientPort.addr(),
		Network: attachment{c.network, n.peerPort},
		Logger:  c.logger.Named(n.name),
	}
	for j := range c.opts.Nodes {
		opts.Join = append(opts.Join, c.PeerAddr(j))
	}
	if c.opts.Configure != nil {
		c.opts.Configure(i, &opts)
	}
	c.logger.Info("storetest: start", "node", n.name)
	s, err := store.Open(opts)
	if err != nil {
		c.t.Fatalf("storetest: start node %d: %v", i, err)
	}
	r := &run{store: s, server: server.New(s, server.Options{Logger: opts.Logger, APIs: c.opts.APIs}), served: make(chan error, 1)}
	listener := n.clientPort.listen()
	go func() {
		err := r.server.ServeGRPC(listener)
		_ = listener.Close() // never fails
		r.served <- err
	}()
	c.mu.Lock()
	defer c.mu.Unlock()
	n.run, c.secret = r, opts.Secret
}

// Stop closes a node, if it is running. A leader hands over first; to have it
// vanish like a crashed one, [Cluster.Isolate] it before.
func (c *Cluster) Stop(i int) {
	c.t.Helper()
	n := c.node(i)
	c.mu.Lock()
	r := n.run
	n.run = nil
	c.mu.Unlock()
	if r == nil {
		return
	}
	c.logger.Info("storetest: stop", "node", n.name)
	for _, err := range []error{r.server.Close(), <-r.served, r.store.Close()} {
		if err != nil {
			c.t.Errorf("storetest: stop node %d: %v", i, err)
		}
	}
}

// Restart stops a node and starts it again.
func (c *Cluster) Restart(i int) {
	c.t.Helper()
	c.Stop(i)
	c.Start(i)
}

// Wipe stops a node and deletes its directory. It next starts as a new node.
func (c *Cluster) Wipe(i int) {
	c.t.Helper()
	c.Stop(i)
	if err := os.RemoveAll(c.Dir(i)); err != nil {
		c.t.Fatalf("storetest: wipe node %d: %v", i, err)
	}
}

// WaitReady waits until every running node can serve a linearizable read.
func (c *Cluster) WaitReady() {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for i := range c.Len() {
		if s := c.running(i); s != nil {
			if err := s.Ready(ctx); err != nil {
				c.t.Fatalf("storetest: node %d is not ready: %v", i, err)
			}
		}
	}
}

// Leader waits until a node leads with a quorum behind it, and returns its number.
func (c *Cluster) Leader() int {
	c.t.Helper()
	for start := time.Now(); time.Since(start) < patience; time.Sleep(pollInterval) {
		for i := range c.Len() {
			if s := c.running(i); s != nil && leads(s) {
				return i
			}
		}
	}
	c.t.Fatalf("storetest: no leader after %v", patience)
	return -1
}

// leads does not take a node's word for it: one that was just cut off still
// believes that it leads, but cannot serve a read.
func leads(s *store.Store) bool {
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	claims := func() bool {
		status, err := hidden.Of(s).Backend.Status(ctx, &kvpb.StatusRequest{Local: true})
		return err == nil && slices.ContainsFunc(status.GetMembers(), func(m *kvpb.Member) bool {
			return m.GetId() == s.ID() && m.GetRole() == kvpb.Member_ROLE_LEADER
		})
	}
	return claims() && s.Ready(ctx) == nil && claims()
}

// Client returns a client that reaches the nodes over gRPC. It is shared, knows
// the nodes that there were at the first call, and is closed with the cluster.
// If the nodes have a secret, it has every right.
func (c *Cluster) Client() *client.Client {
	c.t.Helper()
	endpoints := c.Endpoints()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		var err error
		if c.client, err = client.Dial(client.Options{Endpoints: endpoints, Token: c.secret.Token(), Logger: c.logger.Named("client")}); err != nil {
			c.t.Fatalf("storetest: dial: %v", err)
		}
	}
	return c.client
}

// Endpoints returns every node's gRPC address, in order. They never change.
func (c *Cluster) Endpoints() []string {
	endpoints := make([]string, c.Len())
	for i := range endpoints {
		endpoints[i] = c.node(i).clientPort.addr()
	}
	return endpoints
}

// Store returns a running node. After a restart, ask again.
func (c *Cluster) Store(i int) *store.Store {
	c.t.Helper()
	s := c.running(i)
	if s == nil {
		c.t.Fatalf("storetest: node %d is stopped", i)
	}
	return s
}

// Dir returns a node's directory.
func (c *Cluster) Dir(i int) string { return c.node(i).dir }

// PeerAddr returns a node's peer address. It never changes.
func (c *Cluster) PeerAddr(i int) string { return c.node(i).peerPort.addr() }

// Len returns the number of nodes, running or not.
func (c *Cluster) Len() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.nodes)
}

func (c *Cluster) node(i int) *node {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i < 0 || i >= len(c.nodes) {
		c.t.Fatalf("storetest: there is no node %d among %d", i, len(c.nodes))
	}
	return c.nodes[i]
}

func (c *Cluster) running(i int) *store.Store {
	n := c.node(i)
	c.mu.Lock()
	defer c.mu.Unlock()
	if n.run == nil {
		return nil
	}
	return n.run.store
}

func (c *Cluster) addNode() int {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	i := len(c.nodes)
	n := &node{name: fmt.Sprintf("n%d", i)}
	n.dir = filepath.Join(c.root, n.name)
	for _, p := range []**port{&n.peerPort, &n.clientPort} {
		var err error
		if *p, err = c.network.openPort(i); err != nil {
			c.t.Fatalf("storetest: %v", err)
		}
	}
	c.nodes = append(c.nodes, n)
	return i
}

func (c *Cluster) close() {
	if c.client != nil {
		if err := c.client.Close(); err != nil {
			c.t.Errorf("storetest: close the client: %v", err)
		}
	}
	all := c.routes(func(route) bool { return true })
	c.network.change(func(f *faults) { *f = faults{cut: all} }) // nobody is left to hand over to
	for i := range c.Len() {
		c.Stop(i)
	}
	c.network.close()
	if c.t.Failed() {
		c.t.Logf("storetest: the cluster's log:\n%s", c.logs)
	}
}
