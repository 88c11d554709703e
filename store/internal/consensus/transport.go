package consensus

import (
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// rpcTimeout must leave a member time to install a staged transfer.
	rpcTimeout = 10 * time.Second
	poolSize   = 3
	// maxAppendSize cuts an append, which Raft bounds only by count, so that it
	// cannot outlast its timeout on every try.
	maxAppendSize = 4 << 20
	retryInterval = 50 * time.Millisecond
)

// transport is Raft's network transport, mended. This file has what it sends,
// and inbox.go what it receives.
type transport struct {
	// The concrete type is embedded so that its optional interfaces show.
	*raft.NetworkTransport
	group   *Group
	pace    pace
	streams *streams
	inbox   chan raft.RPC
	beats   chan raft.RPC
}

var (
	_ raft.Transport   = (*transport)(nil)
	_ raft.WithPreVote = (*transport)(nil)
	_ raft.WithClose   = (*transport)(nil)
)

func newTransport(g *Group, logger hclog.Logger) *transport {
	streams := &streams{group: g, open: map[*stream]struct{}{}}
	return &transport{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: streams,
			Logger: logger, Timeout: rpcTimeout, MaxPool: poolSize, MsgpackUseNewTimeFormat: true,
			// A pipeline stops being drained at its first rejection, and can then
			// block that follower's replication for good. It would also bypass ahead.go.
			MaxRPCsInFlight: 1,
		}),
		group: g, streams: streams, inbox: make(chan raft.RPC), beats: make(chan raft.RPC, 1),
	}
}

// AppendEntries holds on to an append until the peer answers. If it failed,
// Raft would back off for up to ten seconds, and sleep through the peer's return.
func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	if heartbeat {
		if !t.pace.hold(t.group.ctx) {
			return t.group.Err()
		}
		defer t.pace.answered(time.Now())
	}
	// Raft reads the request again to learn what was appended, so it can be
	// shortened in place.
	var size int64
	for i, entry := range req.Entries {
		if size += sizeOf(entry); size > maxAppendSize && i > 0 {
			req.Entries = req.Entries[:i]
			break
		}
	}
	// A follower would commit up to its own last entry, checked or not.
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))

	for {
		err := errAside
		if !t.group.isAside() {
			err = t.NetworkTransport.AppendEntries(id, target, req, resp)
		}
		if n := len(req.Entries); err == nil && n > 0 {
			err = t.group.log.awaitStored(req.Entries[n-1].Index) // see ahead.go
		}
		if err == nil {
			t.group.heardFrom(id, req, !heartbeat && resp.Success)
		}
		if err == nil && heartbeat {
			t.group.peers.noteRoom(id, req.Term, resp.NoRetryBackoff)
		}
		if err == nil || heartbeat || !t.group.sleep(retryInterval) || !t.group.replicatesTo(id, req.Term) {
			return err
		}
	}
}

func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	if t.group.isAside() {
		return errAside
	}
	return pastStaleConnections(func() error { return t.NetworkTransport.RequestPreVote(id, target, req, resp) })
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return pastStaleConnections(func() error { return t.NetworkTransport.RequestVote(id, target, req, resp) })
}

func (t *transport) TimeoutNow(id raft.ServerID, target raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return pastStaleConnections(func() error { return t.NetworkTransport.TimeoutNow(id, target, req, resp) })
}

// pastStaleConnections repeats an RPC that fails at once. The pool may
// hold connections to a peer that has restarted since, and each would otherwise
// cost an election.
func pastStaleConnections(rpc func() error) error {
	began := time.Now()
	for range poolSize {
		if err := rpc(); err == nil || time.Since(began) > electionTimeout {
			return err
		}
	}
	return rpc()
}
