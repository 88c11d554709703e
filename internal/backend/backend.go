// Package backend is the one seam between callers and the store. A node
// implements [Backend], and so does a gRPC connection to one. The package also
// holds what both sides must agree on: which requests are valid, and how errors
// cross the wire.
package backend

import (
	"context"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// Backend makes single attempts; only the client retries. Messages that are
// passed in are never changed afterwards, by either side.
type Backend interface {
	// Call starts a request and returns without waiting, so that thousands of
	// calls in flight need no goroutine each. It calls done exactly once, maybe
	// before it returns, with a response that done may keep and change. Done
	// must not block.
	Call(req *kvpb.Request, done func(*kvpb.Response))

	// Scan passes the pages of a span to send, on the caller's goroutine.
	Scan(ctx context.Context, req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error

	// Follow passes batches to send, on the caller's goroutine, until it fails
	// or ctx ends. Meanwhile it receives from acks, which is never closed.
	Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error

	// Status describes the cluster.
	Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error)

	// RemoveMember takes a member out of the cluster for good.
	RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error)

	// Backup passes the bytes of a backup to send, on the caller's goroutine.
	Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error

	// Verify compares the members' contents.
	Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error)
}

// IsQuery reports whether req is answered without a log entry.
func IsQuery(req *kvpb.Request) bool {
	switch req.GetOp().(type) {
	case *kvpb.Request_Read, *kvpb.Request_ListRanges, *kvpb.Request_ListSessions, *kvpb.Request_ListTokens:
		return true
	}
	return false
}

// IsUrgent reports whether req keeps a session alive, and so must pass queues
// that are full.
func IsUrgent(req *kvpb.Request) bool {
	return req.GetRenewSession() != nil
}

// Writes reports whether any branch of txn could change a key. The transaction
// must be within the nesting limit.
func Writes(txn *kvpb.Txn) bool {
	return hasOp(txn, func(kind kvpb.Op_Kind) bool { return kind != kvpb.Op_KIND_GET && kind != kvpb.Op_KIND_SCAN })
}

// Stores reports whether any branch of txn could store a value.
func Stores(txn *kvpb.Txn) bool {
	return hasOp(txn, func(kind kvpb.Op_Kind) bool { return kind == kvpb.Op_KIND_PUT || kind == kvpb.Op_KIND_ADD })
}

func hasOp(txn *kvpb.Txn, matches func(kvpb.Op_Kind) bool) bool {
	for _, branch := range [...][]*kvpb.Op{txn.GetThenOps(), txn.GetElseOps()} {
		for _, op := range branch {
			if nested := op.GetKind() == kvpb.Op_KIND_TXN; nested && hasOp(op.GetTxn(), matches) || !nested && matches(op.GetKind()) {
				return true
			}
		}
	}
	return false
}
