package plan_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
)

func TestAnyHistoryEndsAtRestAndInBalance(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.requireBalance()
		w.churn(func() {})
		w.join()
		w.settle()
		for i := range w.Ranges {
			r := &w.Ranges[i]
			w.require(!slices.ContainsFunc(r.Barred, func(id kv.SessionID) bool { return w.hasRole(r, id) }), "range %d names a barred instance", i)
			r.Barred = nil
		}
		w.settle()
		w.requireBalance()
	})
}

func TestPlanDependsOnlyOnItsInput(t *testing.T) {
	eachWorld(t, func(w *world) {
		if w.seed%5 != 0 { // printing is slow
			return
		}
		w.churn(func() {
			before := fmt.Sprint(w.Group)
			first := plan.Make(w.Group)
			w.require(fmt.Sprint(w.Group) == before, "the input was changed")
			w.rand.Shuffle(len(w.Instances), func(i, j int) { w.Instances[i], w.Instances[j] = w.Instances[j], w.Instances[i] })
			w.require(slices.Equal(first, plan.Make(w.Group)), "the same group got two plans")
		})
	})
}

func TestJoinsAndLeavesMoveTheFewestRanges(t *testing.T) {
	eachWorld(t, func(w *world) {
		for range 4 {
			for range 1 + w.rand.IntN(3) {
				if w.rand.IntN(2) == 0 || len(w.counts()) == 1 {
					w.join()
				} else {
					w.someInstance().Leaving = true
				}
			}
			before, fewest := w.owners(), w.fewestMoves()
			w.replan()
			w.require(slices.Equal(before, w.owners()), "a served range changed owner without warming")
			moves := w.settle()
			w.require(moves == fewest, "%d moves, where %d would do", moves, fewest)
			w.requireBalance()
		}
	})
}

func TestCrashWithoutStandbysMovesOnlyItsRanges(t *testing.T) {
	eachWorld(t, func(w *world) {
		if !w.Standby {
			id := w.someInstance().ID
			lost := len(w.owned(id))
			w.crash(id)
			moves := w.settle()
			w.require(moves == lost, "%d moves for %d lost ranges", moves, lost)
			w.requireBalance()
		}
	})
}

func TestRestartedInstanceGetsKeptRangesBack(t *testing.T) {
	eachWorld(t, func(w *world) {
		old := w.someInstance().ID
		kept := w.owned(old)
		w.crash(old)
		if w.rand.IntN(3) > 0 {
			w.settle()
		}
		id := w.join()
		for _, i := range kept {
			w.Ranges[i].Kept = []kv.SessionID{id}
		}
		w.settle()
		w.requireBalance()
		// It may have a range less than before, but none of another's.
		for _, i := range w.owned(id) {
			w.require(slices.Contains(kept, i), "it kept %v, and got %v", kept, w.owned(id))
		}
	})
}

func TestStandbysAreSpreadAndInherit(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.Standby = true
		w.settle()
		for _, owner := range w.Instances {
			by := map[kv.SessionID]int{}
			for _, i := range w.owned(owner.ID) {
				by[w.Ranges[i].Standby]++
			}
			w.require(by[0] == 0, "a range of %d has no standby", owner.ID)
			var spread []int
			for _, other := range w.Instances {
				if other != owner {
					spread = append(spread, by[other.ID])
				}
			}
			w.require(gap(spread) <= 1, "the standbys of %d are spread as %v", owner.ID, spread)
		}

		id, want := w.someInstance().ID, w.owners()
		for _, i := range w.owned(id) {
			want[i] = w.Ranges[i].Standby
		}
		w.crash(id)
		w.replan()
		w.require(slices.Equal(w.owners(), want), "the owners are %v, not %v", w.owners(), want)
		w.require(gap(w.counts()) <= 2, "the crash left counts of %v", w.counts())
		w.settle()
		w.requireBalance()
	})
}

func TestMostCaughtUpFollowerInherits(t *testing.T) {
	const dead, next, standby, idle = 1, 2, 3, 4
	for _, c := range []struct {
		warm   []plan.Follower
		barred []kv.SessionID
		want   kv.SessionID
	}{
		{want: next},
		{warm: []plan.Follower{{standby, 0}}, want: standby},
		{warm: []plan.Follower{{next, 5}}, want: next},
		{warm: []plan.Follower{{next, 5}, {standby, 6}}, want: standby},
		{warm: []plan.Follower{{next, 6}, {standby, 5}}, want: next},
		{warm: []plan.Follower{{standby, 6}}, barred: []kv.SessionID{standby}, want: next},
		{warm: []plan.Follower{{standby, 6}}, barred: []kv.SessionID{standby, next}, want: idle},
	} {
		got := plan.Make(plan.Group{
			Instances: []plan.Instance{{ID: next}, {ID: standby}, {ID: idle}},
			Ranges:    []plan.Range{{Roles: plan.Roles{Owner: dead, Next: next, Standby: standby}, Warm: c.warm, Barred: c.barred}},
		})
		if got[0].Owner != c.want {
			t.Errorf("%+v: got %+v", c, got[0])
		}
	}
}

func TestPassedOverSuccessorIsReplaced(t *testing.T) {
	eachWorld(t, func(w *world) {
		w.join()
		r := w.someRange()
		leaver := r.Owner
		w.Instances[leaver-1].Leaving = true
		w.replan()
		slow := r.Next
		r.Barred = []kv.SessionID{slow}
		w.settle()
		w.require(r.Owner != slow && r.Owner != leaver, "the range is with %d", r.Owner)
		w.requireBalance()
	})
}

func TestFailedRangeIsSwappedForAnother(t *testing.T) {
	eachWorld(t, func(w *world) {
		r := w.someRange()
		failed := r.Owner
		r.Served, r.Barred = false, []kv.SessionID{failed}
		w.settle()
		w.require(r.Owner != failed, "the range stayed with %d", failed)
		w.requireBalance()
	})
}

func TestOthersBalanceAroundAnInstanceThatFailsAtEverything(t *testing.T) {
	eachWorld(t, func(w *world) {
		for i := range w.Ranges {
			w.Ranges[i].Barred = []kv.SessionID{w.Instances[0].ID}
		}
		w.settle()
		counts := w.counts()
		w.require(counts[0] == 0 && gap(counts[1:]) <= 1, "the counts are %v", counts)
	})
}

func TestRangesStayWhenNobodyElseCanHaveThem(t *testing.T) {
	eachWorld(t, func(w *world) {
		r := w.someRange()
		for _, instance := range w.Instances {
			r.Barred = append(r.Barred, instance.ID)
		}
		w.require(w.settle() == 0, "a range at which all have failed was moved")
		for i := range w.Instances {
			w.Instances[i].Leaving = true
		}
		w.require(w.settle() == 0, "a range was moved though all are leaving")
	})
}

func TestMovedRangeIsNotMovedBack(t *testing.T) {
	eachWorld(t, func(w *world) {
		for lsn := range uint64(5) {
			r, to := w.someRange(), w.someInstance().ID
			r.Roles = r.Toward(to)
			r.Pinned = lsn + 1
			w.settle()
			w.require(r.Owner == to, "the range went to %d, not %d", r.Owner, to)
			w.requireBalance()
		}
	})
}

func TestUnservedRangesAreReassignedWithoutWarming(t *testing.T) {
	w := &world{T: t, Group: plan.Group{Ranges: make([]plan.Range, 10_000), Standby: true}}
	for range 20 {
		w.join()
		w.replan()
		w.requireBalance()
	}
}
