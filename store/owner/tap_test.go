package owner_test

import (
	"context"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/inproc"
)

// tap is a client's connection to node 0, with meters and faults.
type tap struct {
	backend.Backend
	client *client.Client

	// followed counts the bytes that streams of users' keys have delivered.
	followed atomic.Int64
	// broken counts the streams that were stalled.
	broken atomic.Int64
	// calls counts all requests but renewals.
	calls, renewals atomic.Int64
	// stalled breaks every stream of users' keys before it delivers anything.
	stalled atomic.Bool
	// unanswered and unsent, if set, pick requests whose outcome is made unknown.
	unanswered, unsent atomic.Pointer[picker]
	// forgotten picks requests that the store no longer remembers the client of.
	forgotten atomic.Pointer[picker]
}

type picker func(*kvpb.Request) bool

func pick(slot *atomic.Pointer[picker], p picker) { slot.Store(&p) }

func picks(slot *atomic.Pointer[picker], req *kvpb.Request) bool {
	p := slot.Load()
	return p != nil && (*p)(req)
}

func (e *env) tap() *tap {
	conn, err := rpc.Dial(e.cluster.Endpoints()[0], rpc.Options{Pin: new(rpc.Pin)})
	check(e, err)
	t := &tap{Backend: conn}
	t.client = inproc.Client(t)
	e.Cleanup(func() {
		check(e, t.client.Close())
		check(e, conn.Close())
	})
	return t
}

func (t *tap) Call(req *kvpb.Request, done func(*kvpb.Response)) {
	if req.GetRenewSession() == nil {
		t.calls.Add(1)
	} else {
		t.renewals.Add(1)
	}
	lost := func(*kvpb.Response) { done(backend.Failure(kv.ErrOutcomeUnknown)) }
	switch {
	case picks(&t.forgotten, req):
		done(backend.Failure(backend.ErrForgotten))
	case picks(&t.unsent, req):
		lost(nil)
	case picks(&t.unanswered, req):
		t.Backend.Call(req, lost)
	default:
		t.Backend.Call(req, done)
	}
}

func (t *tap) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	if req.GetReserved() {
		return t.Backend.Follow(ctx, req, acks, send)
	}
	return t.Backend.Follow(ctx, req, acks, func(batch *kvpb.FollowBatch) error {
		if t.stalled.Load() {
			t.broken.Add(1)
			return kv.ErrUnavailable
		}
		t.followed.Add(int64(proto.Size(batch)))
		return send(batch)
	})
}
