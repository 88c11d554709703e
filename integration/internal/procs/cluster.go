package procs

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// readyPoll is the pause between two questions to /readyz.
const readyPoll = 20 * time.Millisecond

// Options describes a cluster.
type Options struct {
	// Binary is the path of the rangestore program.
	Binary string
	// Dir receives a directory and a log file for each node.
	Dir string
	// Nodes is the number of nodes, all of them voters.
	Nodes int
	// Flags are added to every node's `serve` command.
	Flags []string
}

// Cluster is a set of `rangestore serve` processes.
type Cluster struct {
	Nodes []*Node
}

// Node is one member. Its addresses stay the same across restarts. Start and
// Restart replace Process, so they must not run beside another of its methods.
type Node struct {
	// Process is the node's latest process, which may have ended.
	*Process
	Name, Dir, Log                 string
	ClientAddr, HTTPAddr, PeerAddr string
	// Binary and Args are the command that Start runs.
	Binary string
	Args   []string
}

// StartCluster starts the nodes, named n1, n2 and so on, on free ports, and
// returns when all are ready. Ctx bounds only that wait.
func StartCluster(ctx context.Context, opts Options) (*Cluster, error) {
	if err := os.MkdirAll(opts.Dir, 0o750); err != nil {
		return nil, err
	}
	addrs, err := FreeAddrs(3 * opts.Nodes)
	if err != nil {
		return nil, err
	}
	clients, https, peers := addrs[:opts.Nodes], addrs[opts.Nodes:2*opts.Nodes], addrs[2*opts.Nodes:]
	c := &Cluster{}
	for i := range opts.Nodes {
		name := fmt.Sprintf("n%d", i+1)
		n := &Node{
			Name: name, Dir: filepath.Join(opts.Dir, name), Log: filepath.Join(opts.Dir, name+".log"),
			ClientAddr: clients[i], HTTPAddr: https[i], PeerAddr: peers[i], Binary: opts.Binary,
		}
		n.Args = []string{
			"serve", "--dir", n.Dir, "--name", n.Name,
			"--client-addr", n.ClientAddr, "--http-addr", n.HTTPAddr, "--peer-addr", n.PeerAddr,
		}
		if opts.Nodes > 1 {
			n.Args = append(n.Args, "--join", strings.Join(peers, ","), "--expect", strconv.Itoa(opts.Nodes))
		}
		n.Args = append(n.Args, opts.Flags...)
		if err := n.Start(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.Nodes = append(c.Nodes, n)
	}
	if err := c.Ready(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Endpoints returns every node's client address.
func (c *Cluster) Endpoints() []string {
	endpoints := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		endpoints[i] = n.ClientAddr
	}
	return endpoints
}

// Named returns the node with the name that `status` reports, or nil.
func (c *Cluster) Named(name string) *Node {
	for _, n := range c.Nodes {
		if n.Name == name {
			return n
		}
	}
	return nil
}

// Ready waits until every node is ready.
func (c *Cluster) Ready(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := n.Ready(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Close kills every node. It leaves their directories and logs.
func (c *Cluster) Close() error {
	var err error
	for _, n := range c.Nodes {
		err = errors.Join(err, n.Kill())
	}
	return err
}

// Start starts a node that has ended. It does not wait for it to be ready,
// which takes a quorum.
func (n *Node) Start() error {
	p, err := Start(n.Log, n.Binary, n.Args...)
	if err != nil {
		return fmt.Errorf("starting %s: %w", n.Name, err)
	}
	n.Process = p
	return nil
}

// Restart kills the node if it runs, starts it and waits until it is ready.
func (n *Node) Restart(ctx context.Context) error {
	if err := n.Kill(); err != nil {
		return err
	}
	if err := n.Start(); err != nil {
		return err
	}
	return n.Ready(ctx)
}

// Ready waits until the node's /readyz answers 200.
func (n *Node) Ready(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.HTTPAddr+"/readyz", http.NoBody)
	if err != nil {
		return err
	}
	req.Close = true
	for {
		resp, err := http.DefaultClient.Do(req)
		if err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK {
			return nil
		}
		select {
		case <-time.After(readyPoll):
		case <-n.Done():
			return fmt.Errorf("%s ended with %v; see %s", n.Name, n.cmd.ProcessState, n.Log)
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready; see %s: %w", n.Name, n.Log, ctx.Err())
		}
	}
}
