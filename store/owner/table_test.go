package owner_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

func (e *env) openTable(c *client.Client) *owner.Table {
	e.Helper()
	table, err := owner.OpenTable(c, groupName)
	check(e, err)
	e.Cleanup(func() { check(e, table.Close()) })
	check(e, table.Ready(e.ctx))
	return table
}

// awaitTable waits, woken only by the table, until it shows what the members serve.
func (e *env) awaitTable(table *owner.Table, members ...*member) {
	e.Helper()
	for {
		changed, served := table.Changed(), e.settle(members...)
		if slices.EqualFunc(table.All(), served, func(h owner.Holder, r *owner.Range) bool {
			named := slices.ContainsFunc(members, func(m *member) bool { return m.name == h.Name && slices.Contains(m.history(), r) })
			return named && h.Address == h.Name+":80" && h.Span.Equal(r.Span()) && h.Fence == r.Fence()
		}) {
			return
		}
		select {
		case <-changed:
		case <-e.ctx.Done():
			e.Fatalf("the table shows %v, and the instances serve %v", table.All(), spansOf(served))
		}
	}
}

func TestTableFollowsJoinsAndLeaves(t *testing.T) {
	eachBackend(t, func(e *env) {
		table := e.openTable(e.c)
		if holder, ok := table.Owner(idKey(1)); ok {
			e.Fatalf("%v holds a key before the group exists", holder)
		}
		waited := make(chan error)
		go func() { waited <- errOf(table.Wait(e.ctx, idKey(1))) }()
		a := e.join("a")
		check(e, <-waited)
		e.awaitTable(table, a)

		b := e.join("b")
		e.awaitTable(table, a, b)
		check(e, a.Leave(e.ctx))
		e.awaitTable(table, b)
		for id := range 50 {
			if holder, ok := table.Owner(idKey(id)); !ok || holder.Name != "b" || !holder.Span.Contains(idKey(id)) {
				e.Errorf("%q is held by %v (%t), want b", idKey(id), holder, ok)
			}
		}
		wantError(e, errOf(table.Wait(e.ctx, e.opts.Span.End)), kv.ErrInvalid)

		check(e, b.Close())
		e.await("the table is empty", func() bool { return len(table.All()) == 0 })
		brief, cancel := context.WithTimeout(e.ctx, 10*time.Millisecond)
		defer cancel()
		wantError(e, errOf(table.Wait(brief, idKey(1))), kv.ErrUnavailable)
	})
}

func TestTableOutlastsARestartOfTheStore(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	a, table := e.join("a"), e.openTable(e.c)
	e.awaitTable(table, a)
	e.cluster.Stop(0)
	if _, ok := table.Owner(idKey(1)); !ok {
		t.Error("the table forgot a holder while the store was down")
	}
	e.cluster.Start(0)
	e.awaitTable(table, a, e.join("b"))
}

func TestStoppedTableSaysWhy(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	wantError(t, errOf(owner.OpenTable(e.c, "")), kv.ErrInvalid)
	c, err := client.Dial(client.Options{Endpoints: e.cluster.Endpoints()})
	check(t, err)
	a, closed, orphaned := e.join("a"), e.openTable(e.c), e.openTable(c)
	e.awaitTable(closed, a)
	e.awaitTable(orphaned, a)
	check(t, closed.Close())
	check(t, c.Close())
	for _, table := range []*owner.Table{closed, orphaned} {
		for table.Err() == nil {
			<-table.Changed()
		}
		wantError(t, table.Ready(e.ctx), kv.ErrClosed)
		wantError(t, errOf(table.Wait(e.ctx, idKey(1))), kv.ErrClosed)
		if holders := table.All(); len(holders) > 0 {
			t.Errorf("a stopped table shows %v", holders)
		}
	}
}
