package nodedir

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/rangestore/rangestore/kv"
)

// A restore and a recovery each change the state, the log and the identity. They
// are noted in the identity first, and [Dir.BeginTimeline] clears the note last,
// so no crash leaves something that could pass for a whole node.

// recovery is a forced recovery that has begun, and must be finished.
type recovery struct {
	// Base is the least that the operator asked for.
	Base uint64 `json:"base"`
}

// CheckVacant refuses a directory that holds anything but an unfinished restore.
func (d *Dir) CheckVacant() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.checkVacant()
}

func (d *Dir) checkVacant() error {
	if d.saved && !d.Restoring() {
		return d.wrap(fmt.Errorf("%w: it holds a node's data, which a restore never overwrites; move it away or empty it", kv.ErrInvalid))
	}
	return nil
}

// BeginRestore makes the directory, or clears it of an unfinished restore.
func (d *Dir) BeginRestore() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.make(); err != nil {
		return err
	}
	if err := d.checkVacant(); err != nil {
		return err
	}
	if err := d.save(&identity{Node: d.NodeID(), Restoring: true}); err != nil {
		return err
	}
	return d.remove(raftFile, stateDir)
}

// AbandonRestore empties the directory again, unless the restore has finished.
func (d *Dir) AbandonRestore() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.Restoring() {
		return nil
	}
	return d.remove(raftFile, stateDir, scratchFile, identityFile)
}

// remove deletes in order, even across a power cut.
func (d *Dir) remove(names ...string) error {
	for _, name := range names {
		if err := os.RemoveAll(filepath.Join(d.path, name)); err != nil {
			return d.wrap(err)
		}
		if err := syncDir(d.path); err != nil {
			return d.wrap(err)
		}
	}
	return nil
}

// Restoring reports whether the directory holds an unfinished restore.
func (d *Dir) Restoring() bool { return d.current.Load().Restoring }

// BeginRecovery takes the node out of its cluster for good.
func (d *Dir) BeginRecovery(base uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := *d.current.Load()
	next.Recovery = &recovery{Base: base}
	return d.save(&next)
}

// Recovering reports whether a recovery is unfinished, and the base given to it.
func (d *Dir) Recovering() (base uint64, unfinished bool) {
	if r := d.current.Load().Recovery; r != nil {
		return r.Base, true
	}
	return 0, false
}

// BeginTimeline ends a restore or a recovery. The node is then the founder of a
// timeline, and knows no peers.
func (d *Dir) BeginTimeline(store string, timeline uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := syncDir(d.path); err != nil { // the new log must be there first
		return d.wrap(err)
	}
	return d.save(&identity{Node: d.NodeID(), Store: store, Timeline: timeline, Founders: []string{d.NodeID()}})
}

// Renew makes the directory that of a new node, which is in no store. The next
// [Dir.Create] deletes the old node's log, votes and state.
func (d *Dir) Renew() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.save(&identity{Node: newNodeID(), Renewed: true})
}

// finishRenewal is called with mu held.
func (d *Dir) finishRenewal() error {
	if err := d.remove(raftFile, stateDir); err != nil {
		return err
	}
	return d.save(&identity{Node: d.NodeID()})
}
