package membership

import (
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/rangestore/rangestore/kv"
)

const (
	// probeInterval is short because memberlist cannot be made to abandon a
	// probe: one that is unanswered at Close idles until its interval is over.
	probeInterval = 400 * time.Millisecond
	// suspicionProbes is how many intervals a silent member has to speak up.
	suspicionProbes = 10
	streamTimeout   = 2 * time.Second
)

// gossip tracks which members are alive, and saves where they are.
type gossip struct {
	cfg     Config
	meta    []byte
	list    *memberlist.Memberlist
	started time.Time

	// memberlist calls in with its own lock held, so never call it under mu.
	mu     sync.Mutex
	peers  map[string]profile // alive or merely suspected, by id
	lost   map[string]loss    // were alive, and are not forgotten yet
	closed bool               // memberlist's timers outlive it; from now on they are ignored
}

// loss is a peer's going down.
type loss struct {
	profile
	at time.Time
}

func startGossip(cfg Config) (*gossip, error) {
	meta, err := json.Marshal(profile{cfg.Name, cfg.Addr, cfg.Expect})
	if err != nil {
		return nil, err
	}
	if len(meta) > memberlist.MetaMaxSize { // memberlist would panic
		return nil, fmt.Errorf("%w: the node's name and address take %d bytes in gossip, at most %d",
			kv.ErrLimit, len(meta), memberlist.MetaMaxSize)
	}
	g := &gossip{cfg: cfg, meta: meta, started: time.Now(), peers: map[string]profile{}, lost: map[string]loss{}}
	t := newTransport(cfg.Network)

	c := memberlist.DefaultLANConfig()
	c.Name, c.RequireNodeNames = cfg.ID, true
	c.Transport, c.Delegate, c.Events = t, g, g
	c.Logger = log.New(g, "", 0)
	c.ProbeInterval, c.ProbeTimeout = probeInterval, probeInterval/2
	c.GossipInterval = time.Second // news also rides on the probes
	c.AwarenessMaxMultiplier = 1   // never stretch a probe
	c.SuspicionMult, c.SuspicionMaxTimeoutMult = suspicionProbes, 2
	c.TCPTimeout = streamTimeout
	c.EnableCompression = false
	if g.list, err = memberlist.Create(c); err != nil {
		_ = t.Shutdown()
		return nil, fmt.Errorf("start gossip: %w", err)
	}
	return g, nil
}

func (g *gossip) close() error {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	return g.list.Shutdown()
}

// alive returns the other members that are believed to be running, by id.
func (g *gossip) alive() map[string]profile {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.peers)
}

// lastSeen returns the voters that a peer last asked for, and how long it has been down.
func (g *gossip) lastSeen(id string) (expect int, down time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p, ok := g.peers[id]; ok {
		return p.Expect, 0
	}
	return g.lost[id].Expect, g.downFor(id)
}

// downFor counts from the start for a peer that was never seen. The caller holds mu.
func (g *gossip) downFor(id string) time.Duration {
	if _, ok := g.peers[id]; ok {
		return 0
	}
	if l, ok := g.lost[id]; ok {
		return time.Since(l.at)
	}
	return time.Since(g.started)
}

// forget drops all record of a peer that has been down for longer than d.
func (g *gossip) forget(id string, d time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.downFor(id) <= d {
		return
	}
	delete(g.lost, id)
	if err := g.cfg.Directory.Forget(id); err != nil {
		g.cfg.Logger.Warn("cannot drop a former member's address", "id", id, "error", err)
	}
}

// meet swaps views with a member, unless gossip already has it alive.
func (g *gossip) meet(id string) {
	if _, ok := g.alive()[id]; !ok {
		_, _ = g.list.Join([]string{id + "/" + nowhere}) // it logs a failure, and the next survey tries again
	}
}

// NotifyJoin implements memberlist.EventDelegate.
func (g *gossip) NotifyJoin(n *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var p profile
	if g.closed || n.Name == g.cfg.ID || json.Unmarshal(n.Meta, &p) != nil {
		return
	}
	// Saved first, so that nobody enters the configuration unremembered.
	remember(g.cfg, n.Name, p)
	g.peers[n.Name] = p
	delete(g.lost, n.Name)
	g.cfg.Logger.Info("peer is up", "peer", p.Name, "addr", p.Addr)
}

// NotifyUpdate implements memberlist.EventDelegate.
func (g *gossip) NotifyUpdate(n *memberlist.Node) { g.NotifyJoin(n) }

// NotifyLeave implements memberlist.EventDelegate.
func (g *gossip) NotifyLeave(n *memberlist.Node) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if p, ok := g.peers[n.Name]; ok && !g.closed {
		delete(g.peers, n.Name)
		g.lost[n.Name] = loss{p, time.Now()}
		g.cfg.Logger.Warn("peer is down", "peer", p.Name, "addr", p.Addr)
	}
}

// Write takes memberlist's log. What it calls errors are the single failed
// probes that it exists to absorb, so all of it is debug output.
func (g *gossip) Write(line []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.cfg.Logger.Debug(strings.TrimSpace(string(line)))
	}
	return len(line), nil
}

// NodeMeta implements memberlist.Delegate, whose other methods have no use here.
func (g *gossip) NodeMeta(int) []byte           { return g.meta }
func (*gossip) NotifyMsg([]byte)                {}
func (*gossip) GetBroadcasts(int, int) [][]byte { return nil }
func (*gossip) LocalState(bool) []byte          { return nil }
func (*gossip) MergeRemoteState([]byte, bool)   {}
