package client_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/client"
)

func TestSessionRenewsItselfAndEndsWithAllItHolds(t *testing.T) {
	eachBackend(t, func(e *env) {
		var renewals atomic.Int64
		e.meddle(func(req *kvpb.Request, done reply) {
			if backend.IsUrgent(req) {
				renewals.Add(1)
			}
			e.pass(req, done)
		})
		session, err := e.c.NewSession(e.ctx, "worker", shortTTL, client.Metadata([]byte("address")))
		check(e, err)
		lease := e.acquire(session, "orders/")
		check(e, errOf(e.c.Txn(e.ctx, kv.Txn{Then: []kv.Op{{Kind: kv.OpPut, Key: []byte("k"), Value: []byte("v"), Session: session.ID()}}})))

		eventually(e, "the first TTL is over", func() bool { return renewals.Load() > 3 })
		sessions, err := e.c.Sessions(e.ctx)
		check(e, err)
		want := []kv.Session{{ID: session.ID(), Name: "worker", Metadata: []byte("address"), TTL: shortTTL, Keys: 1, Leases: 1}}
		if diff := cmp.Diff(want, sessions); diff != "" || lease.Context().Err() != nil {
			e.Fatalf("the lease's context: %v\n%s", context.Cause(lease.Context()), diff)
		}

		check(e, session.Close())
		check(e, session.Close())
		wantError(e, context.Cause(lease.Context()), kv.ErrFenced, kv.ErrSessionEnded)
		wantError(e, errOf(session.TryAcquire(e.ctx, kv.Prefix("x"))), kv.ErrSessionEnded, kv.ErrClosed)
		e.wantValue("k", "")
		if holder := e.holderOf("orders/"); holder != 0 {
			e.Errorf("session %d still holds the range", holder)
		}
	})
}

func TestSessionEndedElsewhereIsNoticed(t *testing.T) {
	eachBackend(t, func(e *env) {
		session := e.session(e.c, "s", shortTTL)
		check(e, e.other.EndSession(e.ctx, session.ID()))
		wantError(e, causeOf(session.Context()), kv.ErrSessionEnded)
	})
}

func TestAbandonedSessionLivesOnByItsFence(t *testing.T) {
	eachBackend(t, func(e *env) {
		session := e.session(e.c, "s", longTTL)
		fence := e.acquire(session, "k").Fence()
		session.Abandon()
		check(e, session.Close())

		check(e, e.c.Renew(e.ctx, fence))
		check(e, errOf(e.c.Txn(e.ctx, kv.Txn{Fences: []kv.Fence{fence}, Then: []kv.Op{kv.Put([]byte("k"), nil)}})))
		check(e, e.c.Release(e.ctx, fence))
		wantError(e, e.c.Renew(e.ctx, fence), kv.ErrFenced)
		wantError(e, e.c.Release(e.ctx, fence), kv.ErrFenced)
	})
}

func TestLeaseKeepsOthersOutUntilReleased(t *testing.T) {
	eachBackend(t, func(e *env) {
		k := []byte("orders/1")
		lease := e.acquire(e.session(e.other, "owner", longTTL), "orders/")
		if !lease.Span().Equal(kv.Prefix("orders/")) {
			e.Errorf("the lease covers %v", lease.Span())
		}
		check(e, errOf(lease.Put(e.ctx, k, k)))
		check(e, errOf(lease.Delete(e.ctx, k)))
		wantError(e, errOf(e.c.Put(e.ctx, k, k)), kv.ErrLeased)
		rival := e.session(e.c, "rival", longTTL)
		_, err := rival.TryAcquire(e.ctx, kv.Only(k))
		if wantError(e, err, kv.ErrLeased); !strings.Contains(err.Error(), "owner") {
			e.Errorf("%q does not name the holder", err)
		}
		_, err = rival.Acquire(e.fates(backend.IsQuery, nil, errCancel), kv.Only(k))
		wantError(e, err, kv.ErrLeased, kv.ErrUnavailable, context.Canceled)

		var polls atomic.Int64
		e.meddle(func(req *kvpb.Request, done reply) {
			polls.Add(1)
			e.pass(req, done)
		})
		before := e.commands.Load()
		var next *client.Lease
		waiting := async(func() (err error) {
			next, err = rival.Acquire(e.ctx, kv.Only(k))
			return err
		})
		eventually(e, "the rival has waited", func() bool { return polls.Load() > 10 })
		check(e, lease.Release(lease.Context()))
		check(e, waiting())
		if n := e.commands.Load() - before; n != 2 || next.Fence().Epoch <= lease.Fence().Epoch {
			e.Errorf("waiting took %d commands, and led from fence %v to %v", n, lease.Fence(), next.Fence())
		}
		check(e, errOf(next.Put(e.ctx, k, k)))
		wantError(e, errOf(lease.Put(lease.Context(), k, k)), kv.ErrFenced)
		wantError(e, lease.Release(e.ctx), kv.ErrFenced)
	})
}

func TestTransfer(t *testing.T) {
	eachBackend(t, func(e *env) {
		k := []byte("k")
		from, to := e.session(e.c, "from", longTTL), e.session(e.c, "to", longTTL)
		lease := e.acquire(from, "k")
		wantError(e, errOf(lease.Transfer(e.ctx, to.ID()+1000)), kv.ErrSessionEnded)
		check(e, errOf(lease.Put(e.ctx, k, k)))

		fence, err := lease.Transfer(e.ctx, to.ID())
		check(e, err)
		wantError(e, context.Cause(lease.Context()), kv.ErrFenced)
		wantError(e, errOf(from.Adopt(e.ctx, fence)), kv.ErrFenced)
		wantError(e, errOf(to.Adopt(e.ctx, lease.Fence())), kv.ErrFenced)
		wantError(e, errOf(to.Adopt(e.ctx, fence, kv.Prefix("elsewhere"))), kv.ErrFenced)
		adopted, err := to.Adopt(e.ctx, fence, lease.Span())
		check(e, err)
		check(e, errOf(adopted.Put(e.ctx, k, k)))
		if again, err := to.Adopt(e.ctx, fence); again != adopted {
			e.Errorf("adopting twice gave another lease, with %v", err)
		}
	})
}

func TestRefusedWriteEndsOnlyTheLeaseAtFault(t *testing.T) {
	eachBackend(t, func(e *env) {
		session := e.session(e.c, "s", longTTL)
		kept, revoked := e.acquire(session, "a"), e.acquire(session, "b")
		check(e, e.c.Revoke(e.ctx, kv.Prefix("b")))
		both := kv.Txn{Fences: []kv.Fence{revoked.Fence()}, Then: []kv.Op{kv.Put([]byte("a"), nil)}}
		wantError(e, errOf(kept.Txn(e.ctx, both)), kv.ErrFenced)
		wantError(e, errOf(revoked.Txn(e.ctx, kv.Txn{Then: []kv.Op{kv.Get([]byte("b"))}})), kv.ErrFenced)
		wantError(e, context.Cause(revoked.Context()), kv.ErrFenced)
		check(e, errOf(kept.Put(kept.Context(), []byte("a"), nil)))
	})
}

func TestLeaseRevokedBeforeItsGrantArrivesIsNoticed(t *testing.T) {
	eachBackend(t, func(e *env) {
		session := e.session(e.c, "s", shortTTL)
		kept, early := e.acquire(session, "a"), e.acquire(session, "b")
		granted := make(chan func(), 1)
		e.meddleOnce(isAcquire, func(req *kvpb.Request, done reply) {
			e.pass(req, func(resp *kvpb.Response) { granted <- func() { done(resp) } })
		})
		var late *client.Lease
		acquiring := async(func() (err error) {
			late, err = session.TryAcquire(e.ctx, kv.Prefix("c"))
			return err
		})
		deliver := receive(e, granted)
		check(e, e.other.Revoke(e.ctx, kv.Span{Start: []byte("b")}))
		wantError(e, causeOf(early.Context()), kv.ErrFenced)

		deliver()
		check(e, acquiring())
		wantError(e, causeOf(late.Context()), kv.ErrFenced)
		check(e, context.Cause(kept.Context()))
	})
}

func TestAbandonedAcquireAndReleaseLeaveNothingHeld(t *testing.T) {
	eachBackend(t, func(e *env) {
		session := e.session(e.c, "s", longTTL)
		_, err := session.Acquire(e.fates(isAcquire, errReplyLost, errCancel), kv.Prefix("k"))
		wantError(e, err, kv.ErrOutcomeUnknown, context.Canceled)
		eventually(e, "the lease is released", func() bool { return e.holderOf("k") == 0 })

		lease := e.acquire(session, "k")
		isRelease := func(req *kvpb.Request) bool { return req.GetRelease().GetFence().GetEpoch() == lease.Fence().Epoch }
		wantError(e, lease.Release(e.fates(isRelease, errCancel)), kv.ErrOutcomeUnknown)
		wantError(e, context.Cause(lease.Context()), kv.ErrFenced)
		eventually(e, "the release is finished", func() bool { return e.holderOf("k") == 0 })
		check(e, context.Cause(session.Context()))
	})
}

func TestOwnerPausedPastItsTTLLosesNoUpdate(t *testing.T) {
	eachBackend(t, func(e *env) {
		k := []byte("n")
		session := e.session(e.c, "paused", shortTTL)
		lease := e.acquire(session, "n")
		check(e, errOf(lease.Put(e.ctx, k, []byte("1"))))

		// The owner has read 1 and sends 2, and then nothing of it gets through.
		held := make(chan func(), 1)
		e.meddle(func(req *kvpb.Request, done reply) {
			if isTxn(req) {
				held <- func() { e.pass(req, done) }
			}
		})
		write := async(func() error { return errOf(lease.Put(e.ctx, k, []byte("2"))) })
		resume := receive(e, held)
		successor := e.acquire(e.session(e.other, "successor", longTTL), "n")
		check(e, errOf(successor.Txn(e.ctx, kv.Txn{Then: []kv.Op{kv.Add(k, 10)}})))
		wantError(e, causeOf(lease.Context()), kv.ErrFenced, kv.ErrSessionEnded)

		resume()
		wantError(e, write(), kv.ErrFenced)
		wantError(e, errOf(lease.Put(lease.Context(), k, []byte("2"))), kv.ErrFenced)
		e.wantValue("n", "11")
	})
}

func TestOldWriteIsFencedAfterItsProcessWinsTheRangeAgain(t *testing.T) {
	eachBackend(t, func(e *env) {
		k := []byte("k")
		session := e.session(e.c, "s", longTTL)
		old := e.acquire(session, "k")
		held := e.hold(isTxn)
		write := async(func() error { return errOf(old.Put(e.ctx, k, []byte("old"))) })
		release := receive(e, held)

		check(e, e.other.Revoke(e.ctx, kv.Prefix("k")))
		current := e.acquire(session, "k")
		check(e, errOf(current.Put(e.ctx, k, []byte("new"))))
		release()
		wantError(e, write(), kv.ErrFenced)
		check(e, context.Cause(current.Context()))
		e.wantValue("k", "new")
	})
}

func TestWriteInFlightWhenItsLeaseEndsIsUnknown(t *testing.T) {
	eachBackend(t, func(e *env) {
		lease := e.acquire(e.session(e.c, "s", longTTL), "k")
		held := e.hold(isTxn)
		write := async(func() error { return errOf(lease.Put(lease.Context(), []byte("k"), nil)) })
		receive(e, held)
		check(e, lease.Release(e.ctx))
		wantError(e, write(), kv.ErrOutcomeUnknown, context.Canceled)
	})
}
