package access_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

func TestReservedKeysServeEveryKindOfClient(t *testing.T) {
	s := newSecured(t, 1)
	for name, c := range map[string]*client.Client{
		"a/embedded": s.Store(0).Client(),
		"a/remote":   s.Client(),
		"a/confined": s.dial(0, s.token("a", kv.RightAdmin, "a/")),
	} {
		t.Run(name, func(t *testing.T) { useState(s.ctx, t, c, name) })
	}

	ranges, err := s.Client().Ranges(s.ctx, kv.Span{})
	if check(t, err); len(ranges) != 1 {
		t.Errorf("users see the ranges %v", ranges)
	}
	users := 0
	for item, err := range s.Client().Scan(reserved.Allow(s.ctx), kv.Span{}) {
		if check(t, err); reserved.Is(item.Key) {
			t.Errorf("an open span reached %q", item.Key)
		}
		users++
	}
	if users != 3 {
		t.Errorf("there are %d users' keys, want 3", users)
	}
	gone, err := s.Client().Txn(reserved.Allow(s.ctx), kv.Txn{Then: []kv.Op{kv.DeleteSpan(reserved.Named(reserved.Group, ""))}})
	if check(t, err); gone.Ops[0].Deleted != 3 {
		t.Errorf("deleted %d keys of state, want 3", gone.Ops[0].Deleted)
	}
}

func useState(plain context.Context, t *testing.T, c *client.Client, name string) {
	ctx, state := reserved.Allow(plain), reserved.Span(reserved.Group, name)
	key := []byte(string(state.Start) + "plan/1")
	if _, err := c.Put(plain, key, nil); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("a plain put gave %v", err)
	}
	copied, err := replica.Open(reserved.Source(c), state, replica.Options{})
	check(t, err)
	defer func() { check(t, copied.Close()) }()
	check(t, copied.Ready(ctx))

	first, err := c.NewSession(plain, "first", time.Minute)
	check(t, err)
	next, err := c.NewSession(plain, "next", 3*time.Second)
	check(t, err)
	lease, err := first.Acquire(ctx, kv.Prefix(string(state.Start)+"plan/"))
	check(t, err)
	fence, err := lease.Transfer(plain, next.ID())
	check(t, err)
	lease, err = next.Adopt(plain, fence)
	check(t, err)
	both, err := lease.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Put(key, []byte("v")), kv.Put([]byte(name), nil)}})
	check(t, err)

	check(t, copied.WaitFor(ctx, both.LSN))
	check(t, second(copied.Get(key)))
	check(t, second(c.Get(ctx, key)))
	found := 0
	for _, err := range c.Scan(ctx, state) {
		check(t, err)
		found++
	}
	if found != 1 {
		t.Errorf("a scan found %d keys, want 1", found)
	}
	for _, span := range []kv.Span{state, kv.Prefix("a/")} {
		for event, err := range c.Follow(ctx, span, rangefollow.Options{From: rangefollow.Since(both.LSN)}) {
			if check(t, err); event.Kind != rangefollow.KindTxn {
				continue
			}
			if len(event.Records) != 1 || len(event.Records[0].Changes) != 1 || !span.Contains(event.Records[0].Changes[0].Key) {
				t.Errorf("a follower of %v was sent %+v", span, event.Records)
			}
			break
		}
	}

	// An audit must drop the reserved lease that was revoked, and no other.
	revoked, err := next.Acquire(ctx, kv.Prefix(string(state.Start)+"other/"))
	check(t, err)
	check(t, c.Revoke(ctx, revoked.Span()))
	select {
	case <-revoked.Context().Done():
	case <-ctx.Done():
		t.Fatal("the holder never heard of the revocation")
	}
	check(t, lease.Release(plain))
}

func TestATokenReachesOnlyTheStateOfItsNames(t *testing.T) {
	s := newSecured(t, 1)
	ctx, theirs := reserved.Allow(s.ctx), reserved.Span(reserved.Group, "b")
	session, err := s.Client().NewSession(ctx, "theirs", time.Minute)
	check(t, err)
	lease, err := session.Acquire(ctx, theirs)
	check(t, err)

	for name, prefix := range map[string]string{"other": "a/", "longer": "b/", "zero": "b\x00", "high": "\xff"} {
		c := s.dial(0, s.token(name, kv.RightAdmin, prefix))
		denied(t, name+": get", second(c.Get(ctx, theirs.Start)))
		denied(t, name+": put", second(c.Put(ctx, theirs.Start, nil)))
		denied(t, name+": revoke", c.Revoke(ctx, theirs))
		denied(t, name+": fence", second(c.Txn(ctx, kv.Txn{Fences: []kv.Fence{lease.Fence()}})))
		denied(t, name+": list", second(c.Read(ctx, kv.Txn{Then: []kv.Op{kv.Scan(reserved.Named(reserved.Group, ""))}})))
		for _, err := range c.Follow(ctx, theirs, rangefollow.Options{}) {
			denied(t, name+": follow", err)
			break
		}
		ranges, err := c.Ranges(ctx, reserved.All())
		if check(t, err); len(ranges) != 0 {
			t.Errorf("%s is shown %v", name, ranges)
		}
	}

	c := s.dial(0, s.token("claimant", kv.RightWrite, "a/"))
	enclosing := reserved.Rivals(kv.Prefix("a/"))[1]
	check(t, second(c.Read(ctx, kv.Txn{Then: []kv.Op{kv.Scan(enclosing)}})))
	denied(t, "deleting enclosing claims", second(c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.DeleteSpan(enclosing)}})))
	denied(t, "reading a neighbour's claim", second(c.Get(ctx, reserved.ClaimKey("b", kv.Prefix("b/")))))
}
