package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

// wantMembers waits until s has exactly these voters and learners, by id. On the
// way there it must never have fewer voters than least.
func wantMembers(t *testing.T, s *store.Store, least int, voters, learners []string) {
	t.Helper()
	eventually(t, func() error {
		status, err := s.Client().Status(within(t, patience))
		must(t, err)
		got := map[bool][]string{}
		for _, m := range status.Members {
			got[m.Role != kv.RoleLearner] = append(got[m.Role != kv.RoleLearner], m.ID)
		}
		if len(got[true]) < least {
			t.Fatalf("fewer than %d voters: %+v", least, status.Members)
		}
		for votes, want := range map[bool][]string{true: voters, false: learners} {
			if !slices.Equal(slices.Sorted(slices.Values(got[votes])), slices.Sorted(slices.Values(want))) {
				return fmt.Errorf("members are %+v, want voters %v and learners %v", status.Members, voters, learners)
			}
		}
		return nil
	})
}

func nodeIDs(c *storetest.Cluster, nodes ...int) (ids []string) {
	for _, i := range nodes {
		ids = append(ids, c.Store(i).ID())
	}
	return ids
}

func wantRemoved(t *testing.T, s *store.Store) {
	t.Helper()
	select {
	case <-s.Done():
	case <-time.After(patience):
	}
	if !errors.Is(s.Err(), store.ErrRemoved) {
		t.Fatalf("a removed node's error is %v", s.Err())
	}
}

func wantNoRemoval(t *testing.T, s *store.Store, member, reason string) {
	t.Helper()
	_, err := s.Client().RemoveMember(within(t, patience), member)
	if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), reason) {
		t.Fatalf("removing %q: %v; want the reason %q", member, err, reason)
	}
}

// remove tries again, since a loaded machine can make a voter look behind.
func remove(t *testing.T, s *store.Store, member, wantID string) {
	t.Helper()
	eventually(t, func() error {
		id, err := s.Client().RemoveMember(within(t, patience), member)
		if err == nil && id != wantID {
			t.Fatalf("removing %s removed %s, not %s", member, id, wantID)
		}
		return err
	})
}

func TestASpareReplacesADeadVoterWhichReturnsAsALearner(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.ReplaceAfter = time.Second }})
	spare, doomed := c.Add(), c.Add()
	c.WaitReady()
	dead := c.Leader()
	a, b := othersThan(dead)
	wantMembers(t, c.Store(a), 3, nodeIDs(c, 0, 1, 2), nodeIDs(c, spare, doomed))
	former := nodeIDs(c, dead, doomed)
	c.Stop(doomed)
	c.Isolate(dead)
	c.Stop(dead)
	c.Heal()
	wantMembers(t, c.Store(a), 3, nodeIDs(c, a, b, spare), nil)
	put(t, c.Store(a).Client(), "k", "without it")
	eventually(t, func() error {
		identity, err := os.ReadFile(filepath.Join(c.Dir(spare), "node.json"))
		if slices.ContainsFunc(former, func(id string) bool { return bytes.Contains(identity, []byte(id)) }) {
			return fmt.Errorf("%v are still among the saved peers: %s", former, identity)
		}
		return err
	})

	c.Start(dead)
	wantValue(t, c.Store(dead).Client(), "k", "without it")
	wantMembers(t, c.Store(a), 3, nodeIDs(c, a, b, spare), former[:1])
	c.Stop(b)
	put(t, c.Store(dead).Client(), "k", "needs the spare's vote")
}

func TestANewcomerThatDiesAsItIsPromotedCostsNoQuorum(t *testing.T) {
	t.Parallel()
	const spare = 3
	var c *storetest.Cluster
	promoted := make(chan struct{})
	cutOff := sync.OnceFunc(func() {
		c.Isolate(spare)
		close(promoted)
	})
	// The leader logs the promotion between the two steps of the replacement.
	watch := writerFunc(func(line []byte) {
		if bytes.Contains(line, []byte("promote to a voter")) {
			cutOff()
		}
	})
	c = storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		o.Logger = hclog.New(&hclog.LoggerOptions{Output: watch})
		if i == spare {
			o.Name = "n2"
		}
	}})
	c.Stop(2)
	c.Add()
	select {
	case <-promoted:
	case <-time.After(patience):
		t.Fatal("the spare was not promoted")
	}
	put(t, c.Store(0).Client(), "k", "two of three are a quorum")
	wantMembers(t, c.Store(0), 3, nodeIDs(c, 0, 1, spare), nil)
}

func TestANewLeaderFinishesAReplacement(t *testing.T) {
	t.Parallel()
	// One voter too many, one of them dead, and no leader that knows how it came about.
	expect := 4
	c := storetest.New(t, storetest.Options{Nodes: 4, Configure: func(_ int, o *store.Options) { o.Expect = expect }})
	for i := range 4 {
		c.Stop(i)
	}
	expect = 3
	for i := range 3 {
		c.Start(i)
	}
	c.WaitReady()
	wantMembers(t, c.Store(0), 3, nodeIDs(c, 0, 1, 2), nil)
	c.Stop(2)
	put(t, c.Store(0).Client(), "k", "two of three are a quorum")
}

func TestAWipedVoterNeverVotesAsItsOldSelfAndThenReplacesIt(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	storeID, old := c.Store(0).StoreID(), c.Store(2).ID()
	// Only nodes 1 and 2 hold this write, and then node 2 loses it.
	c.Stop(0)
	put(t, c.Store(1).Client(), "k", "v")
	c.Stop(1)
	c.Wipe(2)
	c.Start(0)
	c.Start(2)
	if err := c.Store(0).Ready(within(t, 3*time.Second)); !errors.Is(err, kv.ErrUnavailable) {
		t.Fatalf("one voter and a wiped node serve reads: %v", err)
	}

	c.Start(1)
	wantValue(t, c.Store(2).Client(), "k", "v")
	wantMembers(t, c.Store(1), 3, nodeIDs(c, 0, 1, 2), nil)
	if s := c.Store(2); s.ID() == old || s.StoreID() != storeID {
		t.Errorf("came back as node %s of store %s", s.ID(), s.StoreID())
	}
}

func TestARemovedNodeStaysOutUntilItIsEmptied(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	gone, stays := othersThan(c.Leader())
	other, id, name := 3-gone-stays, c.Store(gone).ID(), fmt.Sprint("n", gone)
	remove(t, c.Store(gone), name, id) // through itself
	wantRemoved(t, c.Store(gone))
	remove(t, c.Store(stays), name, id)
	remove(t, c.Store(stays), id, id)

	c.Restart(stays)
	c.Restart(other)
	c.Restart(gone)
	wantRemoved(t, c.Store(gone))
	put(t, c.Store(stays).Client(), "k", "v")
	wantMembers(t, c.Store(stays), 2, nodeIDs(c, stays, other), nil)

	c.Wipe(gone)
	c.Start(gone)
	wantMembers(t, c.Store(stays), 2, nodeIDs(c, 0, 1, 2), nil)
	remove(t, c.Store(stays), id, id)
	wantValue(t, c.Store(gone).Client(), "k", "v")
}

func TestRemovalsThatAreRefused(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		if i == 3 {
			o.Name = "n1"
		}
	}})
	twin := c.Add()
	ids := nodeIDs(c, 0, 1, 2, twin)
	wantMembers(t, c.Store(0), 3, ids[:3], ids[3:])
	wantNoRemoval(t, c.Store(0), "n1", "fits 2 members")
	wantNoRemoval(t, c.Store(0), "n9", "no member has")
	wantNoRemoval(t, c.Store(0), "", "not a member's name")
	remove(t, c.Store(0), ids[twin], ids[twin])
	wantRemoved(t, c.Store(twin))

	c.Stop(2)
	wantNoRemoval(t, c.Store(0), "n1", "no live quorum")
	wantMembers(t, c.Store(0), 3, ids[:3], nil)
	remove(t, c.Store(0), "n2", ids[2])
	remove(t, c.Store(0), "n1", ids[1])
	wantNoRemoval(t, c.Store(0), "n0", "last voter")

	// A node that was down at its removal is told when it starts.
	c.Start(2)
	wantRemoved(t, c.Store(2))
	put(t, c.Store(0).Client(), "k", "v")
	wantMembers(t, c.Store(0), 1, ids[:1], nil)
}

func TestTheLeaderLeavesAndASpareStepsIn(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	spare := c.Add()
	c.WaitReady()
	leader := c.Leader()
	a, b := othersThan(leader)
	eventually(t, func() error { return c.Store(leader).Leave(within(t, patience)) })
	wantRemoved(t, c.Store(leader))
	put(t, c.Client(), "k", "v")
	wantMembers(t, c.Store(a), 2, nodeIDs(c, a, b, spare), nil)
}

func TestTheOnlyNodeCannotLeave(t *testing.T) {
	t.Parallel()
	s := open(t, store.Options{})
	if err := s.Leave(within(t, patience)); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("Leave: %v", err)
	}
	put(t, s.Client(), "k", "v")
}

func TestDrainAnswersCallsInFlightAndHandsOver(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	leader := c.Leader()
	const calls = 500
	answers := make(chan error, calls)
	attempt := func(key string) {
		putOnce(c.Store(leader), key, func(resp *kvpb.Response) { answers <- backend.DecodeError(resp.GetError()) })
	}
	for i := range calls {
		attempt(fmt.Sprint("k", i))
	}
	c.Store(leader).Drain()
	for range calls {
		must(t, <-answers)
	}
	attempt("late")
	if err := <-answers; !errors.Is(err, kv.ErrUnavailable) {
		t.Errorf("a call after Drain: %v", err)
	}
	if c.Leader() == leader {
		t.Error("the drained node still leads")
	}
	put(t, c.Client(), "k", "v")
}
