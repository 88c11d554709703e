package consensus

import (
	"math"

	"github.com/hashicorp/raft"
)

// When Raft installs a snapshot it keeps its old log, and its note in memory of
// where that log ends. Entries that never committed could then reach others as
// committed, and if they go past the snapshot, the member rejects every append
// and is sent snapshots without end.
//
// So an install drops a log that does not lead up to the snapshot. The note is
// then corrected in the one way that Raft allows: it is made to append an entry
// with the snapshot's index and term. That entry is a ghost. The log pretends to
// have it under another term, to delete it and to store it, and keeps nothing.

// dropIfStale empties the log unless it agrees with a state that has applied
// through an index of some term.
func (l *logStore) dropIfStale(index, term uint64) (dropped bool, err error) {
	first, last, _ := l.bounds()
	if first > index || index == 0 {
		return false, nil
	}
	if last >= index {
		var entry raft.Log
		if _, err := l.read(index, &entry); err != nil || entry.Term == term {
			return false, err
		}
		// The suffix goes first and in one step. Its rest alone would pass for
		// entries that follow the state.
		if err := l.deleteFrom(index); err != nil {
			return false, err
		}
	}
	// With no entries left, only this shows a state that has lost its last flush.
	if err := (&votes{log: l}).store(keyInstalled, index, nil); err != nil {
		return false, err
	}
	return true, l.deleteThrough(math.MaxUint64)
}

func (l *logStore) isGhost(index uint64) bool { return index != 0 && index == l.ghost.Load() }

// relayInstall passes an install to Raft, and answers it once Raft knows where
// its log now ends. Meanwhile no other append or vote is relayed.
func (t *transport) relayInstall(rpc raft.RPC, req *raft.InstallSnapshotRequest) {
	result, ok := t.exchange(rpc)
	for ok && t.group.log.ghost.Load() != 0 {
		_, ok = t.exchange(raft.RPC{Command: &raft.AppendEntriesRequest{
			RPCHeader: req.RPCHeader, Term: t.group.Term(),
			Entries: []*raft.Log{{Index: t.group.log.ghost.Load(), Term: req.LastLogTerm, Type: raft.LogNoop}},
		}})
	}
	if ok {
		rpc.Respond(result.Response, result.Error)
	}
}

// exchange returns Raft's response to an RPC, unless the member stops first.
func (t *transport) exchange(rpc raft.RPC) (raft.RPCResponse, bool) {
	response := make(chan raft.RPCResponse, 1)
	rpc.RespChan = response
	t.deliver(rpc)
	select {
	case result := <-response:
		return result, true
	case <-t.group.ctx.Done():
		return raft.RPCResponse{}, false
	}
}
