package etcdapi

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// etcdErrors pairs the store's errors with etcd's, which clients know by their
// text. The first match wins, so an unknown outcome stands before all refusals.
var etcdErrors = [...]struct{ ours, theirs error }{
	{kv.ErrOutcomeUnknown, rpctypes.ErrGRPCTimeoutDueToLeaderFail},
	{context.Canceled, rpctypes.ErrGRPCCanceled},
	{context.DeadlineExceeded, rpctypes.ErrGRPCDeadlineExceeded},
	{kv.ErrOverloaded, rpctypes.ErrGRPCRequestTooManyRequests},
	{backend.ErrNoSpace, rpctypes.ErrGRPCNoSpace},
	{kv.ErrUnavailable, rpctypes.ErrGRPCNoLeader},
	{kv.ErrClosed, rpctypes.ErrGRPCStopped},
	{kv.ErrSessionEnded, rpctypes.ErrGRPCLeaseNotFound},
	{kv.ErrNotFound, rpctypes.ErrGRPCKeyNotFound},
	{kv.ErrTrimmed, rpctypes.ErrGRPCCompacted},
	{kv.ErrFutureLSN, rpctypes.ErrGRPCFutureRev},
	{kv.ErrDenied, rpctypes.ErrGRPCPermissionDenied},
	{kv.ErrDamaged, rpctypes.ErrGRPCCorrupt},
}

// toEtcd returns the error with which a call ends. One that etcd has no word for,
// such as a stale fence, keeps the store's code and text. It passes nil and gRPC's
// errors through.
func toEtcd(err error) error {
	if _, worded := status.FromError(err); worded {
		return err
	}
	for _, pair := range etcdErrors {
		if errors.Is(err, pair.ours) {
			return pair.theirs
		}
	}
	return backend.ToStatus(backend.EncodeError(err))
}
