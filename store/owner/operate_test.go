package owner_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

func (e *env) describe() owner.Description {
	e.Helper()
	d, err := owner.Describe(e.ctx, e.c, groupName)
	check(e, err)
	return d
}

func (e *env) placementOf(key []byte) owner.Placement {
	e.Helper()
	all := e.describe().Placements
	return all[slices.IndexFunc(all, func(p owner.Placement) bool { return p.Span.Contains(key) })]
}

func (e *env) wantRefusal(err error, reason string) {
	e.Helper()
	if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), reason) {
		e.Errorf("got the error %v, want a refusal that says %q", err, reason)
	}
}

// The load fails the test if an owner's copy lacks an acknowledged write.
func TestSplitMoveAndMergeUnderLoad(t *testing.T) {
	eachBackend(t, func(e *env) {
		e.opts.Standby = true
		members := []*member{e.join("a"), e.join("b"), e.join("c")}
		table := e.openTable(e.c)
		e.awaitTable(table, members...)
		l := e.startLoad(members...)
		defer l.stop()
		for id := range 3 {
			cut := idKey(id)
			check(e, owner.Split(e.ctx, e.c, groupName, append(idKey(id), "counter"...)))
			half := e.placementOf(cut)
			if !strings.HasPrefix(string(cut), string(half.Span.Start)) || len(e.describe().Placements) != e.opts.Ranges+1 {
				e.Fatalf("after a split among the keys of %q, its range is %v", cut, half.Span)
			}
			e.awaitTable(table, members...)

			from := e.placementOf(cut).Owner
			to := members[slices.IndexFunc(members, func(m *member) bool { return m.name != from })]
			check(e, owner.Move(e.ctx, e.c, groupName, cut, to.name))
			if _, ok := to.Local(cut); !ok {
				e.Fatalf("Move returned before %s served the range", to.name)
			}
			e.awaitTable(table, members...)
			if holder, _ := table.Owner(cut); holder.Name != to.name {
				e.Fatalf("the range was moved to %s, and balancing gave it to %q", to.name, holder.Name)
			}

			check(e, owner.Merge(e.ctx, e.c, groupName, half.Span.Start))
			if whole := e.placementOf(cut); slices.Equal(whole.Span.Start, half.Span.Start) || len(e.describe().Placements) != e.opts.Ranges {
				e.Fatalf("after a merge at %q, the range is %v", half.Span.Start, whole.Span)
			}
			e.awaitTable(table, members...)
			writes := l.writes.Load()
			e.await("the load goes on", func() bool { return l.writes.Load() > writes+24 })
		}
	})
}

func TestConcurrentSplitsOfOneRangeAllHappen(t *testing.T) {
	const splits = 8
	e := newEnv(t, storetest.Options{})
	e.opts.Ranges = 1
	a, b := e.join("a"), e.join("b")
	l := e.startLoad(a, b)
	defer l.stop()
	var operators sync.WaitGroup
	for id := range splits {
		operators.Go(func() {
			if err := owner.Split(e.ctx, e.c, groupName, idKey(id)); err != nil {
				t.Error(err)
			}
		})
	}
	operators.Wait()
	if got := e.settle(a, b); len(got) != splits+1 {
		t.Errorf("%d splits left %v", splits, spansOf(got))
	}
}

func TestRequestsAreRefusedWithTheReason(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	wantError(t, owner.Split(e.ctx, e.c, groupName, idKey(1)), kv.ErrNotFound)
	e.wantRefusal(owner.Split(e.ctx, e.c, "", idKey(1)), "name")
	a := e.join("a")
	before := e.settle(a)

	e.wantRefusal(owner.Split(e.ctx, e.c, groupName, []byte("elsewhere")), "outside")
	e.wantRefusal(owner.Move(e.ctx, e.c, groupName, nil, "a"), "outside")
	e.wantRefusal(owner.Merge(e.ctx, e.c, groupName, idKey(1)), "meet at")
	e.wantRefusal(owner.Merge(e.ctx, e.c, groupName, e.opts.Span.Start), "meet at")
	e.wantRefusal(owner.Move(e.ctx, e.c, groupName, idKey(1), "nobody"), `"nobody"`)
	// A boundary has to fit in the keys of the group's own state.
	for _, size := range []int{kv.MaxKeySize - 26, kv.MaxKeySize, kv.MaxKeySize + 1} {
		e.wantRefusal(owner.Split(e.ctx, e.c, groupName, []byte(prefix+strings.Repeat("x", size-len(prefix)))), "bytes")
	}
	check(t, owner.Move(e.ctx, e.c, groupName, idKey(1), "a"))
	if after := e.settle(a); !slices.Equal(before, after) {
		t.Errorf("requests that changed nothing turned %v into %v", spansOf(before), spansOf(after))
	}

	check(t, a.Close())
	wantError(t, owner.Split(e.ctx, e.c, groupName, idKey(1)), kv.ErrUnavailable)
}

func TestRemoveKeepsTheDataAndFreesTheSpan(t *testing.T) {
	eachBackend(t, func(e *env) {
		a := e.join("a")
		e.settle(a)
		e.fill(20, []byte("kept"), a)
		e.wantRefusal(owner.Remove(e.ctx, e.c, groupName), `instance "a"`)
		check(e, a.Close())
		wantError(e, errOf(e.c.Put(e.ctx, idKey(20), nil)), kv.ErrLeased)

		check(e, owner.Remove(e.ctx, e.c, groupName))
		wantError(e, owner.Remove(e.ctx, e.c, groupName), kv.ErrNotFound)
		check(e, errOf(e.c.Put(e.ctx, idKey(20), nil)))

		e.opts.Group, e.opts.Ranges = "heir", 4
		e.wantKeys(e.settle(e.join("b")), 21)
		wantError(e, errOf(e.c.Put(e.ctx, idKey(21), nil)), kv.ErrLeased)
	})
}

// Whichever wins, no instance is left serving a group that is gone or unguarded.
func TestRemoveRacesWithAJoin(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	check(t, e.join("a").Close())
	for range 5 {
		removed := make(chan error)
		go func() { removed <- owner.Remove(e.ctx, e.c, groupName) }()
		a := e.join("a")
		if err := <-removed; err != nil {
			wantError(t, err, kv.ErrInvalid)
		}
		e.await("the instance serves, or has ended", func() bool { return len(a.ranges()) == e.opts.Ranges || a.Err() != nil })
		if a.Err() != nil {
			wantError(t, a.Err(), kv.ErrNotFound)
			a = e.join("a")
			e.settle(a)
		}
		e.describe()
		check(t, a.Close())
		wantError(t, errOf(e.c.Put(e.ctx, idKey(1), nil)), kv.ErrLeased)
	}
}

func TestGroupsAreListedByName(t *testing.T) {
	e := newEnv(t, storetest.Options{})
	for _, name := range []string{"b", "ab", "a"} {
		e.opts.Group, e.opts.Span = name, kv.Prefix(name+"/")
		e.join("of " + name)
	}
	for prefix, want := range map[string][]string{"": {"a", "ab", "b"}, "a": {"a", "ab"}, "c": nil} {
		groups, err := owner.Groups(e.ctx, e.c, prefix)
		check(t, err)
		if !slices.EqualFunc(groups, want, func(d owner.Description, name string) bool {
			return d.Group == name && d.Span.Equal(kv.Prefix(name+"/")) && d.Members[0].Name == "of "+name
		}) {
			t.Errorf("the groups under %q are %+v, want %q", prefix, groups, want)
		}
	}
}

func TestLookingNeedsOnlyAReadToken(t *testing.T) {
	secret := kv.NewSecret()
	e := newEnv(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	dial := func(right kv.Right) *client.Client {
		token, err := e.c.CreateToken(e.ctx, kv.Grant{Name: string(right), Right: right, Prefix: "shop/"})
		check(t, err)
		c, err := client.Dial(client.Options{Endpoints: e.cluster.Endpoints(), Token: token})
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
		return c
	}
	reader, a := dial(kv.RightRead), e.join("a")
	table := e.openTable(reader)
	e.awaitTable(table, a)
	if groups, err := owner.Groups(e.ctx, reader, "shop/"); err != nil || len(groups) != 1 || groups[0].Planner != "a" {
		t.Errorf("the groups are %+v, with the error %v", groups, err)
	}
	wantError(t, errOf(owner.Groups(e.ctx, reader, "")), kv.ErrDenied)
	wantError(t, owner.Split(e.ctx, reader, groupName, idKey(1)), kv.ErrDenied)

	check(t, a.Close())
	wantError(t, owner.Remove(e.ctx, reader, groupName), kv.ErrDenied)
	wantError(t, owner.Remove(e.ctx, dial(kv.RightWrite), groupName), kv.ErrDenied)
	check(t, owner.Remove(e.ctx, dial(kv.RightAdmin), groupName))

	check(t, e.c.RevokeToken(e.ctx, string(kv.RightRead)))
	e.await("the table has stopped", func() bool { return table.Err() != nil })
	wantError(t, table.Err(), kv.ErrDenied)
}
