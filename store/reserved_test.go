package store_test

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestReservedStateIsTransferredVerifiedAndRestored(t *testing.T) {
	t.Parallel()
	var log smallLog
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: log.configure})
	ctx, state := reserved.Allow(within(t, 2*patience)), reserved.Span(reserved.Pipeline, "p")
	kept, passing := []byte(string(state.Start)+"kept"), []byte(string(state.Start)+"passing")
	const value = "k3Jq9ZxW7vB2mN8c"

	c.Stop(2)
	session, err := c.Client().NewSession(ctx, "holder", 2*patience)
	must(t, err)
	lease, err := session.Acquire(ctx, state)
	must(t, err)
	attached := kv.Put(passing, nil)
	attached.Session = session.ID()
	_, err = lease.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Put(kept, []byte(value)), attached}})
	must(t, err)
	log.outgrow(t, c, 0, 1)
	c.Start(2)
	wantWhole(t, c)
	if _, err := c.Store(2).Client().Get(ctx, kept, client.Stale()); err != nil || log.installs[2].Load() == 0 {
		t.Fatalf("after %d transfers: %v", log.installs[2].Load(), err)
	}
	backup := backUp(t, c.Client(), client.BackupOptions{})

	c.Stop(2)
	alterValue(t, c.Dir(2), value, strings.ToUpper(value))
	c.Start(2)
	c.WaitReady()
	if v, _ := c.Client().Verify(ctx); len(v.Differences) == 0 || !v.Differences[0].Span.Equal(state) {
		t.Fatalf("verify found %+v, want a difference in %v", v, state)
	}

	for i := range 3 {
		c.Wipe(i)
	}
	_, err = store.Restore(ctx, backup, c.Dir(0), store.TimelineOptions{})
	must(t, err)
	c.Start(0)
	c.WaitReady()
	_, err = c.Client().Get(ctx, passing)
	wantKind(t, err, kv.ErrNotFound, "")
	result, err := c.Client().Txn(ctx, kv.Txn{If: []kv.Compare{kv.ValueIs(kept, []byte(value))}, Then: []kv.Op{kv.Delete(kept)}})
	if err != nil || !result.Succeeded {
		t.Fatalf("the state should be there, and unleased: %+v, %v", result, err)
	}
}
