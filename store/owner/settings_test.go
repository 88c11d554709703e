package owner_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

func idle(context.Context, *owner.Range) error { return nil }

func (e *env) wantJoinRefused(c *client.Client, opts owner.Options, want error, reason string) {
	e.Helper()
	self, err := owner.Join(e.ctx, c, opts, idle)
	if err == nil {
		e.Fatalf("no refusal with %q; closing gave %v", reason, self.Close())
	}
	if wantError(e, err, want); !strings.Contains(err.Error(), reason) {
		e.Errorf("the refusal %q does not say %q", err, reason)
	}
}

func TestWrongSettingsAreRefusedWithTheReason(t *testing.T) {
	eachBackend(t, func(e *env) {
		a := e.join("a")
		before := e.settle(a)
		for reason, change := range map[string]func(*owner.Options){
			"is defined with the span":        func(o *owner.Options) { o.Span = kv.Prefix("shop/") },
			"Ranges 6, not 7":                 func(o *owner.Options) { o.Ranges++ },
			"Standby false, not true":         func(o *owner.Options) { o.Standby = true },
			"SplitSize 0, not 1000000":        func(o *owner.Options) { o.SplitSize = 1e6 },
			`of group "wide" overlaps`:        func(o *owner.Options) { o.Group, o.Span = "wide", kv.Span{} },
			`of group "narrow" overlaps`:      func(o *owner.Options) { o.Group, o.Span = "narrow", kv.Prefix(prefix+"x") },
			`has a live instance named "a"`:   func(o *owner.Options) { *o = o.Hurried(1); o.Name, o.TTL = "a", kv.MinSessionTTL },
			"the group has no name":           func(o *owner.Options) { o.Group = "" },
			"without control characters":      func(o *owner.Options) { o.Group = "a\x00b" },
			"the instance has no name":        func(o *owner.Options) { o.Name = "" },
			`name "b\xff" is not`:             func(o *owner.Options) { o.Name = "b\xff" },
			`the address "\xff" is not UTF-8`: func(o *owner.Options) { o.Address = "\xff" },
			"holds no key":                    func(o *owner.Options) { o.Span = kv.Span{Start: []byte("b"), End: []byte("a")} },
			"Ranges is 0":                     func(o *owner.Options) { o.Ranges = 0 },
			"the TTL is 1ms":                  func(o *owner.Options) { o.TTL = time.Millisecond },
		} {
			opts := e.opts
			opts.Name = "b"
			change(&opts)
			e.wantJoinRefused(e.c, opts, kv.ErrInvalid, reason)
		}
		e.opts.Name = "b"
		wantError(e, errOf(owner.Join(e.ctx, e.c, e.opts, nil)), kv.ErrInvalid)
		if sessions, err := e.c.Sessions(e.ctx); err != nil || len(sessions) != 1 {
			e.Errorf("the sessions are %v, with %v", sessions, err)
		}
		for _, r := range before {
			check(e, context.Cause(r.Context()))
		}
	})
}

func TestGroupThatDoesNotFitIsRefused(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Name, e.opts.Ranges = "a", kv.MaxRanges
	e.wantJoinRefused(e.c, e.opts, kv.ErrLimit, "the store has room for")
}

func TestBadDirectoryDefinesNoGroup(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.opts.Name, e.opts.Dir = "a", filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(e.opts.Dir, nil, 0o600))
	if _, err := owner.Join(e.ctx, e.c, e.opts, idle); err == nil || !strings.Contains(err.Error(), e.opts.Dir) {
		t.Errorf("Join returned %v", err)
	}
	if groups, err := owner.Groups(e.ctx, e.c, ""); err != nil || len(groups) > 0 {
		t.Errorf("the groups are %v, with %v", groups, err)
	}
}

func TestJoinGivesUpWithItsContext(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	e.cluster.Stop(0)
	e.opts.Name = "a"
	wantError(t, errOf(owner.Join(e.brief(), e.c, e.opts, idle)), kv.ErrUnavailable)
}

func TestConfinedToken(t *testing.T) {
	secret := kv.NewSecret()
	e := newEnv(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	dial := func(grant kv.Grant) *client.Client {
		token, err := e.c.CreateToken(e.ctx, grant)
		check(t, err)
		c, err := client.Dial(client.Options{Endpoints: e.cluster.Endpoints(), Token: token})
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
		return c
	}
	shop := dial(kv.Grant{Name: "shop", Right: kv.RightAdmin, Prefix: "shop/"})
	opts := e.opts
	opts.Name = "x"
	e.wantJoinRefused(dial(kv.Grant{Name: "reader", Right: kv.RightRead, Prefix: "shop/"}), opts, kv.ErrDenied, "reader")
	e.wantJoinRefused(dial(kv.Grant{Name: "writer", Right: kv.RightWrite, Prefix: "shop/"}), opts, kv.ErrDenied, "admin")
	e.wantJoinRefused(dial(kv.Grant{Name: "bank", Right: kv.RightAdmin, Prefix: "bank/"}), opts, kv.ErrDenied, "bank")
	opts.Group, opts.Span = "shop/bank", kv.Prefix("bank/")
	e.wantJoinRefused(shop, opts, kv.ErrDenied, "shop")

	a, b := e.joinWith(shop, "a", nil), e.joinWith(shop, "b", nil)
	e.settle(a, b)
	e.fill(10, nil, a, b)
	check(t, owner.Split(e.ctx, shop, groupName, idKey(0)))
	// The lease passes between the sessions of different tokens too.
	c := e.join("c")
	check(t, a.Leave(e.ctx))
	e.wantKeys(e.settle(b, c), 10)

	check(t, e.c.RevokeToken(e.ctx, "shop"))
	<-b.Done()
	wantError(t, b.Err(), kv.ErrDenied)
}
