// Package nodedir looks after a node's directory: it locks it, and keeps in it
// who the node is, which store it belongs to and where its peers were last seen.
//
// A node's id is only as good as the votes and log entries that were stored
// under it. So the id lives beside them, and a directory that has lost one
// without the other is refused rather than repaired.
package nodedir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rangestore/rangestore/kv"
)

// What a node's directory holds. Package node makes the last two.
const (
	identityFile = "node.json"
	scratchFile  = identityFile + ".tmp"
	raftFile     = "raft.db"
	stateDir     = "state"
)

// maxPeers bounds the table of peers. A full table takes no new ones.
const maxPeers = 1024

const remedy = "empty the directory, and the node joins its cluster again as a new member"

// Dir is a node's directory. It is safe for concurrent use.
type Dir struct {
	path string
	// current is replaced, never changed, so that readers do not wait for a sync.
	current atomic.Pointer[identity]

	mu     sync.Mutex // orders writes, and guards the fields below
	locked *os.File   // the directory itself; nil until it exists, and after Close
	saved  bool       // the identity file holds current
}

// Open locks and checks the directory at path, and writes nothing. If it is
// empty or absent the node gets a new id, which [Dir.Create] makes durable.
func Open(path string) (*Dir, error) {
	d := &Dir{path: path}
	d.current.Store(&identity{Node: newNodeID()})
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return d, nil
	}
	if err := d.acquire(); err != nil {
		return nil, d.wrap(errors.Join(err, d.Close()))
	}
	return d, nil
}

// Create makes the directory and its identity file, unless they exist. It also
// finishes what [Dir.Renew] began.
func (d *Dir) Create() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch err := d.make(); {
	case err != nil:
		return err
	case d.current.Load().Renewed:
		return d.finishRenewal()
	case d.saved:
		return nil
	default:
		return d.save(d.current.Load())
	}
}

// make makes and locks the directory, unless Open found it. The caller holds mu.
func (d *Dir) make() error {
	if d.locked != nil {
		return nil
	}
	if err := makeDir(d.path); err != nil {
		return d.wrap(err)
	}
	if err := d.acquire(); err != nil {
		return d.wrap(err)
	}
	return nil
}

// Close unlocks the directory.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locked == nil {
		return nil
	}
	err := errors.Join(unlock(d.locked), d.locked.Close())
	d.locked = nil
	return err
}

// NodeID returns the node's id.
func (d *Dir) NodeID() string { return d.current.Load().Node }

// Store returns the store that the node belongs to, or "" and 0.
func (d *Dir) Store() (id string, timeline uint64) {
	now := d.current.Load()
	return now.Store, now.Timeline
}

// Founders returns the store's first voters if this node founded it, or nil.
func (d *Dir) Founders() []string { return slices.Clone(d.current.Load().Founders) }

// Alone reports whether the node has never been part of a larger cluster.
func (d *Dir) Alone() bool {
	now := d.current.Load()
	return now.Store == "" || len(now.Founders) == 1 && len(now.Peers) == 0
}

// Enter binds the node to a store for good. Only the node that founds the store
// passes founders. From here on the Raft log and the state must exist.
func (d *Dir) Enter(store string, timeline uint64, founders []string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := *d.current.Load()
	if next.Store != "" {
		return d.wrap(fmt.Errorf("%w: it belongs to store %s, not %s", kv.ErrWrongStore, next.Store, store))
	}
	next.Store, next.Timeline, next.Founders = store, timeline, slices.Clone(founders)
	return d.save(&next)
}

// Peer returns the name and address last seen for a node, or empty strings.
func (d *Dir) Peer(id string) (name, addr string) {
	p := d.current.Load().Peers[id]
	return p.Name, p.Addr
}

// Addresses returns the address last seen for every peer, by node id.
func (d *Dir) Addresses() map[string]string {
	addrs := map[string]string{}
	for id, p := range d.current.Load().Peers {
		addrs[id] = p.Addr
	}
	return addrs
}

// Remember notes a peer's name and address. If they cannot be saved they still
// hold until Close, so that a full disk does not cut the node off.
func (d *Dir) Remember(id, name, addr string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := *d.current.Load()
	old, known := next.Peers[id]
	if id == next.Node || known && d.saved && old == (peer{name, addr}) {
		return nil
	}
	if !known && len(next.Peers) >= maxPeers {
		return d.wrap(fmt.Errorf("%w: a node keeps track of at most %d peers", kv.ErrLimit, maxPeers))
	}
	peers := map[string]peer{}
	maps.Copy(peers, next.Peers)
	peers[id] = peer{name, addr}
	next.Peers = peers
	d.current.Store(&next)
	d.saved = false
	return d.save(&next)
}

// acquire locks the directory and loads its identity, if it has one.
func (d *Dir) acquire() error {
	f, err := os.Open(d.path)
	if err != nil {
		return err
	}
	if err := lock(f); err != nil {
		return errors.Join(err, f.Close())
	}
	d.locked = f
	names, err := f.Readdirnames(0)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" || name == scratchFile })
	switch {
	case len(names) == 0:
		return nil
	case slices.Contains(names, identityFile):
		return d.load()
	case slices.Contains(names, raftFile):
		return fmt.Errorf("%w: it holds %s, but %s is gone; %s", kv.ErrDamaged, raftFile, identityFile, remedy)
	default:
		return fmt.Errorf("%w: it is not empty (it holds %q) and not a node's (it has no %s)",
			kv.ErrInvalid, slices.Min(names), identityFile)
	}
}

func (d *Dir) load() error {
	data, err := os.ReadFile(filepath.Join(d.path, identityFile))
	if err != nil {
		return err
	}
	found, err := decodeIdentity(data)
	if err != nil {
		return err
	}
	// A node that is in no store has never voted, and may have crashed before
	// it made these. One that is being recovered replaces its log.
	if found.Store != "" && found.Recovery == nil {
		for _, name := range []string{raftFile, stateDir} {
			if lost, err := isEmpty(filepath.Join(d.path, name)); err != nil {
				return err
			} else if lost {
				return fmt.Errorf("%w: node %s has lost %s and must not vote again; %s", kv.ErrDamaged, found.Node, name, remedy)
			}
		}
	}
	d.current.Store(found)
	d.saved = true
	return nil
}

// save makes next durable and then current. The caller holds mu.
func (d *Dir) save(next *identity) error {
	if d.locked == nil {
		return d.wrap(kv.ErrClosed)
	}
	data, err := next.encode()
	if err != nil {
		return d.wrap(err)
	}
	if err := replaceFile(filepath.Join(d.path, identityFile), filepath.Join(d.path, scratchFile), data); err != nil {
		return d.wrap(err)
	}
	d.current.Store(next)
	d.saved = true
	return nil
}

func (d *Dir) wrap(err error) error { return fmt.Errorf("directory %s: %w", d.path, err) }
