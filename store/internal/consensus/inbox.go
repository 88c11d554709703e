package consensus

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

// maxUnapplied is how many committed entries may wait for the state machine
// before a follower stops taking more. Raft's own queue holds thousands.
const maxUnapplied = 32

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

// SetHeartbeatHandler drops Raft's handler. It runs beside the main loop and
// changes the term under it, so a deposed leader could stamp its entries with
// its successor's term.
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) start() {
	t.NetworkTransport.SetHeartbeatHandler(t.heartbeat)
	t.group.spawn(&t.group.tasks, t.relayBeats)
	t.group.spawn(&t.group.tasks, t.relay)
}

// heartbeat answers a leader of the current term at once, changing no state, so
// that a slow disk here does not depose it. The main loop gets a copy.
func (t *transport) heartbeat(rpc raft.RPC) {
	req, ok := rpc.Command.(*raft.AppendEntriesRequest)
	if !ok || req.Term != t.group.Term() {
		t.deliver(rpc)
		return
	}
	// Raft ignores NoRetryBackoff in this response, so it is free to say that the disk is short.
	rpc.Respond(&raft.AppendEntriesResponse{Term: req.Term, Success: true, NoRetryBackoff: t.group.Problem() != nil}, nil)
	select {
	case t.beats <- unanswered(raft.RPC{Command: req}):
	default:
	}
}

// campaign starts an election now, rather than after a timeout.
func (t *transport) campaign() {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}
	t.deliver(unanswered(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: header}}))
}

// unanswered gives an RPC somewhere to put the response that nobody waits for.
func unanswered(rpc raft.RPC) raft.RPC {
	rpc.RespChan = make(chan raft.RPCResponse, 1)
	return rpc
}

func (t *transport) relayBeats() {
	for {
		select {
		case rpc := <-t.beats:
			t.deliver(rpc)
		case <-t.group.ctx.Done():
			return
		}
	}
}

func (t *transport) relay() {
	for {
		select {
		case rpc := <-t.NetworkTransport.Consumer():
			switch req := rpc.Command.(type) {
			case *raft.InstallSnapshotRequest:
				t.relayInstall(rpc, req)
				continue
			case *raft.AppendEntriesRequest:
				t.group.awaitBacklog()
				t.group.skipCompacted(req)
			}
			t.deliver(rpc)
		case <-t.group.ctx.Done():
			return
		}
	}
}

func (t *transport) deliver(rpc raft.RPC) {
	select {
	case t.inbox <- rpc:
	case <-t.group.ctx.Done():
	}
}

// awaitBacklog gives the state machine time to catch up. It does not insist,
// because Raft's count includes entries that the machine is never given.
func (g *Group) awaitBacklog() {
	if queued := g.raft.AppliedIndex(); queued > g.Machine.Meta().RaftIndex+maxUnapplied {
		ctx, cancel := context.WithTimeout(g.ctx, time.Second)
		defer cancel()
		_ = g.Machine.WaitForIndex(ctx, queued-maxUnapplied)
	}
}

// skipCompacted drops from an append what lies before this member's log. That
// is committed, and so matches any current leader's. Raft would reject it, and
// the leader would walk back through its whole log, a round trip an entry.
func (g *Group) skipCompacted(req *raft.AppendEntriesRequest) {
	applied := g.Machine.Meta().RaftIndex
	first, _, _ := g.log.bounds()
	if first == 0 {
		first = applied + 1
	}
	if req.PrevLogEntry < first {
		req.Entries = req.Entries[min(first-1-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
}
