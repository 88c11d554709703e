package store_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestAnyMemberTakesAnyRequest(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	c.Add() // a learner
	ctx := within(t, patience)
	for i := range c.Len() {
		here, next := c.Store(i).Client(), c.Store((i+1)%c.Len()).Client()
		prefix := fmt.Sprint(i, "/")
		lease := acquire(t, here, prefix, patience)
		_, err := lease.Put(ctx, []byte(prefix+"k"), []byte("v"))
		must(t, err)
		wantValue(t, next, prefix+"k", "v")
		if _, err := next.Put(ctx, []byte(prefix+"k"), nil); !errors.Is(err, kv.ErrLeased) {
			t.Errorf("an unfenced write: %v", err)
		}
		must(t, next.Revoke(ctx, lease.Span()))
		if _, err := lease.Put(ctx, []byte(prefix+"k"), nil); !errors.Is(err, kv.ErrFenced) {
			t.Errorf("a revoked owner's write: %v", err)
		}
	}
	for _, m := range wantRoles(t, c.Store(3), 3, 1) {
		if !m.Healthy || m.Name == "" || m.PeerAddr == "" || m.ClientAddr == "" {
			t.Errorf("status shows %+v", m)
		}
	}
}

func TestWritesSurviveRestarts(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	for i := range 3 {
		put(t, c.Client(), fmt.Sprint(i), "v")
		c.Restart(c.Leader())
	}
	for i := range 3 {
		c.Stop(i)
	}
	for i := range 3 {
		c.Start(i)
	}
	if data := sameData(t, c); len(data) != 3 {
		t.Errorf("left with %v", data)
	}
}

func TestMembersCatchUpAfterTheLogWasCut(t *testing.T) {
	t.Parallel()
	var log smallLog
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: log.configure})
	put(t, c.Client(), "doomed", "v")
	sameData(t, c)
	c.Stop(2)
	_, err := c.Client().Delete(within(t, patience), []byte("doomed"))
	must(t, err)
	log.outgrow(t, c, 0, 1)
	c.Start(2)
	added := c.Add()
	c.WaitReady()
	if _, kept := sameData(t, c)["doomed"]; kept {
		t.Error("a deleted key is back")
	}
	for _, i := range []int{2, added} {
		if log.installs[i].Load() == 0 {
			t.Errorf("node %d caught up from a log that was to be cut", i)
		}
		c.Restart(i)
	}
	put(t, c.Client(), "after", "v")
	sameData(t, c)
}

func TestAMinorityRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	old := c.Leader()
	a, b := othersThan(old)
	put(t, c.Store(old).Client(), "k", "old")
	c.Cut(old, a) // it can still be called
	c.Cut(old, b)
	put(t, c.Store(a).Client(), "k", "new")
	if item, err := c.Store(old).Client().Get(within(t, 200*time.Millisecond), []byte("k")); err == nil && string(item.Value) != "new" {
		t.Errorf("the deposed leader read %q", item.Value)
	}
	c.Heal()
	wantValue(t, c.Store(old).Client(), "k", "new")
}

func acquire(t *testing.T, c *client.Client, prefix string, ttl time.Duration) *client.Lease {
	t.Helper()
	_, lease := hold(t, c, prefix, ttl)
	return lease
}

func hold(t *testing.T, c *client.Client, prefix string, ttl time.Duration) (*client.Session, *client.Lease) {
	t.Helper()
	ctx := within(t, patience)
	session, err := c.NewSession(ctx, prefix, ttl)
	must(t, err)
	lease, err := session.Acquire(ctx, kv.Prefix(prefix))
	must(t, err)
	return session, lease
}

func TestSilentSessionsExpire(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	const ttl = 2 * time.Second
	ctx, start := within(t, patience), time.Now()
	session, lease := hold(t, c.Client(), "a/", ttl)
	op := kv.Put([]byte("a/alive"), nil)
	op.Session = session.ID()
	_, err := lease.Txn(ctx, kv.Txn{Then: []kv.Op{op}})
	must(t, err)
	session.Abandon()

	successor := acquire(t, c.Client(), "a/", patience)
	if waited := time.Since(start); waited < ttl || successor.Fence().Epoch <= lease.Fence().Epoch {
		t.Errorf("%v passed to %v after %v", lease.Fence(), successor.Fence(), waited)
	}
	if _, err := c.Client().Get(ctx, op.Key); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("the session's key: %v", err)
	}
}
