package client_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/client"
)

// The fates of an attempt, besides being refused with some error.
var (
	errReplyLost = errors.New("the attempt runs and its reply is lost")
	errCancel    = errors.New("the attempt is unanswered when its context ends")
)

// fates scripts the first attempts that match. Later ones reach the node.
func (e *env) fates(matches func(*kvpb.Request) bool, fates ...error) context.Context {
	ctx, cancel := context.WithCancel(e.ctx)
	e.Cleanup(cancel)
	var attempts atomic.Int64
	e.meddle(func(req *kvpb.Request, done reply) {
		var fate error
		if matches(req) {
			if i := int(attempts.Add(1)) - 1; i < len(fates) {
				fate = fates[i]
			}
		}
		switch {
		case fate == nil:
			e.pass(req, done)
		case errors.Is(fate, errReplyLost):
			e.pass(req, func(*kvpb.Response) { done(backend.Failure(kv.ErrOutcomeUnknown)) })
		case errors.Is(fate, errCancel):
			cancel()
		default:
			done(backend.Failure(fate))
		}
	})
	return ctx
}

func TestOutcomesOfAWrite(t *testing.T) {
	eachBackend(t, func(e *env) {
		unknown := kv.ErrOutcomeUnknown
		for name, c := range map[string]struct {
			fates []error
			want  []error
			value string
		}{
			"refused, then done":    {[]error{kv.ErrUnavailable, kv.ErrOverloaded}, nil, "1"},
			"lost twice, then done": {[]error{errReplyLost, errReplyLost, kv.ErrUnavailable}, nil, "1"},
			"forgotten at once":     {[]error{kv.ErrUnavailable, backend.ErrForgotten}, nil, "1"},
			"lost, then forgotten":  {[]error{errReplyLost, backend.ErrForgotten}, []error{unknown}, "1"},
			"refused by a member":   {[]error{kv.ErrInvalid}, []error{kv.ErrInvalid}, ""},
			"lost, then refused":    {[]error{errReplyLost, kv.ErrFenced}, []error{unknown}, "1"},
			"cancelled in flight":   {[]error{kv.ErrUnavailable, errCancel}, []error{unknown, context.Canceled}, ""},
		} {
			_, err := e.c.Txn(e.fates(isTxn, c.fates...), kv.Txn{Then: []kv.Op{kv.Add([]byte(name), 1)}})
			if c.want == nil {
				check(e, err)
			}
			wantError(e, err, c.want...)
			e.wantValue(name, c.value)
		}
	})
}

func TestRememberedRefusalSettlesALostReply(t *testing.T) {
	eachBackend(t, func(e *env) {
		check(e, e.other.Guard(e.ctx, kv.Prefix("k")))
		wantError(e, errOf(e.c.Put(e.fates(isTxn, errReplyLost), []byte("k"), nil)), kv.ErrLeased)
	})
}

func TestWhatWasNeverSentIsUnavailable(t *testing.T) {
	eachBackend(t, func(e *env) {
		k := []byte("k")
		isRegister := func(req *kvpb.Request) bool { return req.GetRegister() != nil }
		ctx := e.fates(isRegister, errReplyLost, errCancel)
		for _, err := range []error{
			errOf(e.c.Put(ctx, k, k)), // only its registration is in doubt
			errOf(e.c.Put(ctx, k, k)),
			errOf(e.c.Get(e.fates(backend.IsQuery, errReplyLost, errCancel), k)),
			errOf(scanned(ctx, e.c, kv.Span{})),
			errOf(e.c.Status(ctx)),
			e.c.Renew(ctx, kv.Fence{}),
		} {
			wantError(e, err, kv.ErrUnavailable, context.Canceled)
		}
		e.wantValue("k", "")
	})
}

func TestAbandonedWriteCannotRunAfterALaterOne(t *testing.T) {
	eachBackend(t, func(e *env) {
		held := e.hold(isTxn)
		ctx, cancel := context.WithCancel(e.ctx)
		put := async(func() error { return errOf(e.c.Put(ctx, []byte("k"), []byte("abandoned"))) })
		release := receive(e, held)
		cancel()
		wantError(e, put(), kv.ErrOutcomeUnknown, context.Canceled)
		e.put("k", "later")
		release()
		e.wantValue("k", "later")
	})
}

func TestCloseEndsEverything(t *testing.T) {
	eachBackend(t, func(e *env) {
		c, ctx, k := e.c, e.ctx, []byte("k")
		session := e.session(c, "s", longTTL)
		lease := e.acquire(session, "k")
		waiting := async(func() error { return errOf(session.Acquire(ctx, kv.Prefix("k"))) })
		held := e.hold(isTxn)
		inFlight := async(func() error { return errOf(lease.Put(ctx, k, k)) })
		receive(e, held)

		check(e, c.Close())
		wantError(e, inFlight(), kv.ErrOutcomeUnknown)
		if err := waiting(); !errors.Is(err, kv.ErrOutcomeUnknown) {
			wantError(e, err, kv.ErrClosed)
		}
		for _, err := range []error{
			context.Cause(session.Context()), context.Cause(lease.Context()),
			c.Ready(ctx), errOf(c.Status(ctx)), errOf(c.Get(ctx, k)), errOf(c.Put(ctx, k, k)),
			errOf(scanned(ctx, c, kv.Span{})), errOf(c.Ranges(ctx, kv.Span{})), errOf(c.Sessions(ctx)),
			c.Renew(ctx, lease.Fence()), errOf(c.NewSession(ctx, "s", longTTL)),
			errOf(session.Acquire(ctx, kv.Prefix("x"))), errOf(lease.Put(ctx, k, k)), lease.Release(ctx), session.Close(),
		} {
			wantError(e, err, kv.ErrClosed)
		}
	})
}

func TestARenewalThatWasNeverSentIsNotInDoubt(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // it never accepts, so no stream opens
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = silent.Close() }()
	c, err := client.Dial(client.Options{Endpoints: []string{silent.Addr().String()}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = c.Close() }()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := c.Renew(ctx, kv.Fence{RangeID: 1}); !errors.Is(err, kv.ErrUnavailable) {
		t.Fatalf("got %v, want ErrUnavailable", err)
	}
}
