package plan_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/plan"
)

var seeds = flag.Uint64("seeds", 60, "how many seeds each property is tried with")

// world is a group whose instances do as they are told.
type world struct {
	plan.Group
	*testing.T
	rand   *rand.Rand
	seed   uint64
	lastID kv.SessionID
}

// eachWorld tries a property on random groups that are at rest, with at least two instances.
func eachWorld(t *testing.T, property func(w *world)) {
	t.Parallel()
	for seed := range *seeds {
		w := &world{T: t, rand: rand.New(rand.NewPCG(seed, 0)), seed: seed}
		w.Standby, w.Ranges = w.rand.IntN(2) == 0, make([]plan.Range, 1+w.rand.IntN(60))
		for range 2 + w.rand.IntN(7) {
			if w.join(); w.rand.IntN(2) == 0 {
				w.settle()
			}
		}
		w.settle()
		property(w)
	}
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		w.Helper()
		w.Logf("seed %d (-run %s -seeds %d): %+v", w.seed, w.Name(), w.seed+1, w.Group)
		w.Fatalf(format, args...)
	}
}

func (w *world) join() kv.SessionID {
	w.lastID++
	w.Instances = append(w.Instances, plan.Instance{ID: w.lastID})
	return w.lastID
}

func (w *world) someInstance() *plan.Instance { return &w.Instances[w.rand.IntN(len(w.Instances))] }
func (w *world) someRange() *plan.Range       { return &w.Ranges[w.rand.IntN(len(w.Ranges))] }

func (w *world) crash(id kv.SessionID) {
	w.Instances = slices.DeleteFunc(w.Instances, func(i plan.Instance) bool { return i.ID == id })
	for i := range w.Ranges {
		r := &w.Ranges[i]
		r.Served = r.Served && r.Owner != id
	}
}

// replan stores a new plan, and reports whether it differs.
func (w *world) replan() (changed bool) {
	for i, roles := range plan.Make(w.Group) {
		r := &w.Ranges[i]
		changed = changed || roles != r.Roles
		if roles.Owner != r.Owner {
			r.Served = r.Taken && roles.Owner == r.Next
		}
		if roles.Owner != r.Owner || roles.Next != r.Next {
			r.Taken, r.Ready = false, 0
		}
		r.Roles = roles
		r.Warm = slices.DeleteFunc(r.Warm, func(f plan.Follower) bool { return !w.hasRole(r, f.ID) })

		named := slices.DeleteFunc([]kv.SessionID{r.Owner, r.Next, r.Standby}, func(id kv.SessionID) bool { return id == 0 })
		slices.Sort(named)
		w.require(len(slices.Compact(slices.Clone(named))) == len(named), "range %d has an instance in two roles", i)
		for _, id := range named {
			w.require(slices.ContainsFunc(w.Instances, func(i plan.Instance) bool { return i.ID == id }), "range %d names %d, which is gone", i, id)
		}
		w.require(r.Owner != 0 || len(w.counts()) == 0, "range %d has no owner", i)
	}
	return changed
}

func (*world) hasRole(r *plan.Range, id kv.SessionID) bool {
	return id == r.Owner || id == r.Next || id == r.Standby
}

// advance has the instances take one step with a range, and reports whether there was one.
func (w *world) advance(r *plan.Range) bool {
	cold := func(id kv.SessionID) bool {
		return id != 0 && !slices.ContainsFunc(r.Warm, func(f plan.Follower) bool { return f.ID == id })
	}
	switch {
	case r.Owner != 0 && !r.Served && !r.Taken:
		r.Served = true
	case r.Next != 0 && r.Ready == 0:
		r.Ready, r.Warm = r.Next, append(r.Warm, plan.Follower{ID: r.Next, LSN: w.rand.Uint64N(100)})
	case r.Next != 0 && !r.Taken:
		r.Served, r.Taken = false, true
	case cold(r.Standby):
		r.Warm = append(r.Warm, plan.Follower{ID: r.Standby, LSN: w.rand.Uint64N(100)})
	default:
		return false
	}
	return true
}

// settle runs the world, its ranges at uneven speeds, until the plan is a fixed
// point. It returns how many times a range that had an owner was given another.
func (w *world) settle() (moves int) {
	for range 200 {
		before := w.owners()
		busy := w.replan()
		for i := range w.Ranges {
			r := &w.Ranges[i]
			if before[i] != 0 && before[i] != r.Owner {
				moves++
			}
			if w.rand.IntN(3) > 0 {
				busy = w.advance(r) || busy
			} else {
				probe := *r
				probe.Warm = slices.Clone(r.Warm)
				busy = w.advance(&probe) || busy
			}
		}
		if !busy {
			return moves
		}
	}
	w.require(false, "the plan never comes to rest")
	return moves
}

func (w *world) owners() (owners []kv.SessionID) {
	for _, r := range w.Ranges {
		owners = append(owners, r.Owner)
	}
	return owners
}

// counts returns how many ranges each instance that stays owns.
func (w *world) counts() (counts []int) {
	for _, instance := range w.Instances {
		if !instance.Leaving {
			counts = append(counts, len(w.owned(instance.ID)))
		}
	}
	return counts
}

func (w *world) owned(id kv.SessionID) (indexes []int) {
	for i, r := range w.Ranges {
		if r.Owner == id {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (w *world) requireBalance() {
	w.Helper()
	counts, sum := w.counts(), 0
	for _, n := range counts {
		sum += n
	}
	w.require(sum == len(w.Ranges), "those that stay own %d of %d ranges", sum, len(w.Ranges))
	w.require(gap(counts) <= 1, "the counts are %v", counts)
}

func gap(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

// fewestMoves is the least that balance takes: each instance keeps what it can of
// its share, and the largest get the larger shares.
func (w *world) fewestMoves() int {
	counts, moves := w.counts(), len(w.Ranges)
	slices.Sort(counts)
	for i, n := range counts {
		moves -= min(n, (len(w.Ranges)+i)/len(counts))
	}
	return moves
}

// disturb makes one thing happen that a planner has to cope with.
func (w *world) disturb() {
	r, instance := w.someRange(), w.someInstance()
	switch w.rand.IntN(7) {
	case 0, 1:
		w.join()
	case 2:
		if len(w.Instances) > 1 {
			w.crash(instance.ID)
		}
	case 3:
		instance.Leaving = true
	case 4:
		r.Barred = append(r.Barred, instance.ID)
	case 5:
		r.Kept = append(r.Kept, instance.ID)
	case 6:
		if r.Owner != 0 && r.Ready == 0 {
			r.Roles = r.Toward(instance.ID)
			r.Pinned = 1 + w.rand.Uint64N(1000)
		}
	}
}

// churn disturbs the world many times, and never waits for it to settle.
func (w *world) churn(each func()) {
	for range 20 {
		w.disturb()
		each()
		w.replan()
		for range len(w.Ranges) {
			w.advance(w.someRange())
		}
	}
}
