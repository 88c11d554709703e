// Package reserved is the way into the keys from [kv.Reserved] up, where groups
// and pipelines keep their state.
//
// A call reaches those keys only if its context is from [Allow], and a follower
// only if its source is from [Source]. That guards against accidents, not against
// callers: what a token may touch is decided by [Within] and [Encloses].
package reserved

import (
	"context"

	"github.com/rangestore/rangestore/kv/kvpb"
)

type allowKey struct{}

// Allow returns a context under which a client's calls may name reserved keys,
// alone or beside users' keys. Never hand it, or a child of it, to a user's code.
func Allow(ctx context.Context) context.Context {
	return context.WithValue(ctx, allowKey{}, true)
}

// Allowed reports whether ctx is from [Allow].
func Allowed(ctx context.Context) bool { return ctx.Value(allowKey{}) != nil }

// Exchanger is rangefollow.Source, which this package cannot import.
type Exchanger interface {
	Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error
}

type source struct{ Exchanger }

// Source returns a source whose followers and replicas may have reserved spans.
func Source(e Exchanger) Exchanger { return source{e} }

// IsSource reports whether e is from [Source].
func IsSource(e Exchanger) bool {
	_, ok := e.(source)
	return ok
}
