package store_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/internal/nodedir"
	"github.com/rangestore/rangestore/store/storetest"
)

// wantWaiting waits until s gives a reason for having no cluster.
func wantWaiting(t *testing.T, s *store.Store, reason string) {
	t.Helper()
	eventually(t, func() error {
		err := s.Ready(within(t, time.Millisecond))
		if s.StoreID() != "" {
			t.Fatalf("node %s has entered store %s", s.ID(), s.StoreID())
		}
		if !errors.Is(err, kv.ErrUnavailable) || !strings.Contains(err.Error(), reason) {
			return errors.Join(fmt.Errorf("want the reason %q", reason), err)
		}
		return nil
	})
}

func wantOneCluster(t *testing.T, c *storetest.Cluster, voters int) {
	t.Helper()
	c.WaitReady()
	put(t, c.Store(0).Client(), "formed", "once")
	for i := range c.Len() {
		wantValue(t, c.Store(i).Client(), "formed", "once")
	}
	wantRoles(t, c.Store(0), voters, c.Len()-voters)
}

func TestFoundingInEveryStartOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			t.Parallel()
			c := storetest.New(t, storetest.Options{Nodes: 3, Stopped: true})
			for _, i := range order[:2] {
				c.Start(i)
				wantWaiting(t, c.Store(i), "does not answer")
			}
			c.Restart(order[0])
			c.Start(order[2])
			wantOneCluster(t, c, 3)
		})
	}
}

func TestTwiceTheExpectedNodesInTwoHalvesFoundOnce(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 6, Stopped: true, Configure: func(_ int, o *store.Options) { o.Expect = 3 }})
	c.Partition([]int{0, 1, 2})
	for i := range 6 {
		c.Start(i)
	}
	for i := range 6 {
		wantWaiting(t, c.Store(i), "cut off")
	}
	c.Heal()
	wantOneCluster(t, c, 3)
}

// ipv4Only keeps localhost from leading to an IPv6 port that is not the test's.
type ipv4Only struct{ store.Network }

func (n ipv4Only) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if strings.HasPrefix(addr, "[") {
		return nil, errors.New("nothing listens on IPv6")
	}
	return n.Network.Dial(ctx, strings.Replace(addr, "localhost", "127.0.0.1", 1))
}

func TestJoinLists(t *testing.T) {
	t.Parallel()
	for name, configure := range map[string]func(int, *store.Options){
		"without the node itself": func(i int, o *store.Options) { o.Join = slices.Delete(o.Join, i, i+1) },
		"one seed":                func(_ int, o *store.Options) { o.Join = o.Join[:1] },
		"host names": func(_ int, o *store.Options) {
			o.Join = strings.Fields(strings.ReplaceAll(strings.Join(o.Join, " "), "127.0.0.1", "localhost"))
			o.Advertise = strings.Replace(o.Peer, "127.0.0.1", "localhost", 1)
			o.Network = ipv4Only{o.Network}
		},
		"the first has none": func(i int, o *store.Options) {
			if i == 0 {
				o.Join, o.Expect = nil, 0
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			wantOneCluster(t, storetest.New(t, storetest.Options{Nodes: 3, Configure: configure}), 3)
		})
	}
}

func TestJoinWithoutExpectNeverFounds(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Stopped: true, Configure: func(_ int, o *store.Options) { o.Expect = 0 }})
	c.Start(0)
	wantWaiting(t, c.Store(0), "needs an expected number")
}

func TestFoundingIsFinishedAfterACrash(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3, Stopped: true})
	var ids []string
	for i := range 3 {
		c.Start(i)
		ids = append(ids, c.Store(i).ID())
		c.Stop(i)
	}
	// Node 1 recorded its decision, and died before it told Raft or anyone else.
	dir, err := nodedir.Open(c.Dir(1))
	must(t, err)
	must(t, errors.Join(dir.Enter("decided", 1, ids), dir.Close()))
	for i := range 3 {
		c.Start(i)
	}
	wantOneCluster(t, c, 3)
	if id := c.Store(0).StoreID(); id != "decided" {
		t.Errorf("founded again, as %s", id)
	}
}

func TestWipedFoundersComeBackAsLearners(t *testing.T) {
	t.Parallel()
	for name, listed := range map[string]int{"all are listed": 3, "it is the only seed": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Without their names to go by, the new node waits as a learner beside the old.
			c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Join, o.Name = o.Join[:listed], "" }})
			put(t, c.Client(), "k", "v")
			founder := 0
			for i := range listed {
				if c.Store(i).ID() < c.Store(founder).ID() {
					founder = i
				}
			}
			old := c.Store(founder).ID()
			c.Wipe(founder)
			c.Isolate(founder)
			c.Start(founder)
			wantWaiting(t, c.Store(founder), map[int]string{3: "cut off", 1: "only 1 of the 3"}[listed])
			c.Heal()

			wantValue(t, c.Store(founder).Client(), "k", "v")
			for _, m := range wantRoles(t, c.Store(c.Leader()), 3, 1) {
				if (m.Role == kv.RoleLearner) != (m.ID == c.Store(founder).ID()) || m.ID == old && m.Healthy {
					t.Errorf("after wiping %s: %+v", old, m)
				}
			}
		})
	}
}

func TestEveryAddressMayChange(t *testing.T) {
	t.Parallel()
	// Places 3 to 5 run the directories of places 0 to 2.
	var c *storetest.Cluster
	c = storetest.New(t, storetest.Options{Nodes: 6, Stopped: true, Configure: func(i int, o *store.Options) {
		o.Dir, o.Join, o.Expect = c.Dir(i%3), o.Join[i/3*3:][:3], 3
	}})
	for i := range 3 {
		c.Start(i)
	}
	put(t, c.Store(0).Client(), "k", "v")
	c.WaitReady()
	for i := range 3 {
		c.Stop(i)
	}
	for i := range 3 {
		c.Start(3 + i)
	}
	for i := range 3 {
		wantValue(t, c.Store(3+i).Client(), "k", "v")
	}
}

func TestAMemberMovesWhileGossipHasItAlive(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	c.Stop(2)
	moved := open(t, store.Options{Dir: c.Dir(2), Peer: anyPort}) // knows only its saved table
	put(t, moved.Client(), "k", "v")
	c.Stop(1)
	put(t, c.Store(0).Client(), "k", "needs the moved member's vote")
}

func TestDirectoryOfAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	ours := storetest.New(t, storetest.Options{Nodes: 2})
	join := []string{ours.PeerAddr(0), ours.PeerAddr(1)}
	for _, size := range []int{1, 3} {
		theirs := storetest.New(t, storetest.Options{Nodes: size})
		put(t, theirs.Client(), "k", "theirs")
		for i := range size {
			theirs.Stop(i)
		}
		s := open(t, store.Options{Dir: theirs.Dir(0), Peer: anyPort, Join: join, Expect: 2})
		err := s.Ready(within(t, patience))
		if !errors.Is(err, kv.ErrWrongStore) || !strings.Contains(err.Error(), ours.Store(0).StoreID()) {
			t.Fatalf("Ready: %v", err)
		}
		<-s.Done()
		if !errors.Is(s.Err(), kv.ErrWrongStore) {
			t.Errorf("Err: %v", s.Err())
		}
		must(t, s.Close())
		for i := range size {
			theirs.Start(i)
		}
		wantValue(t, theirs.Store(0).Client(), "k", "theirs")
	}
	wantOneCluster(t, ours, 2)
}

func TestAStrangerStopsNoMember(t *testing.T) {
	t.Parallel()
	stranger := false
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		if stranger && i == 2 {
			o.Join, o.Expect = nil, 0
		}
	}})
	put(t, c.Client(), "k", "v")
	stranger = true
	c.Wipe(2)
	c.Start(2)

	// Not even one that starts while the stranger is all that answers.
	c.Stop(0)
	c.Stop(1)
	c.Start(0)
	if err := c.Store(0).Ready(within(t, 300*time.Millisecond)); !errors.Is(err, kv.ErrUnavailable) {
		t.Errorf("Ready without a quorum: %v", err)
	}
	c.Start(1)
	wantValue(t, c.Store(0).Client(), "k", "v")
	wantRoles(t, c.Store(0), 3, 0)
	wantRoles(t, c.Store(2), 1, 0)
}

func TestAMemberRestartsThoughItsOnlySeedFoundedAnew(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		if o.Join = o.Join[:1]; i == 0 {
			o.Join, o.Expect = nil, 0
		}
	}})
	put(t, c.Client(), "k", "v")
	for _, i := range []int{1, 2} {
		eventually(t, func() error {
			if slices.ContainsFunc(wantRoles(t, c.Store(i), 3, 0), func(m kv.Member) bool { return !m.Healthy }) {
				return fmt.Errorf("node %d does not yet reach every peer", i)
			}
			return nil
		})
	}
	c.Wipe(0)
	c.Start(0)
	c.Restart(1)
	c.WaitReady()
	wantValue(t, c.Store(1).Client(), "k", "v")
}

func TestEmptiedSeedsDoNotFoundBesideTheirCluster(t *testing.T) {
	t.Parallel()
	var member []string
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Join = append(o.Join, member...) }})
	put(t, c.Client(), "k", "v")
	outside := c.Add()
	wantValue(t, c.Store(outside).Client(), "k", "v")
	for i := range 3 {
		must(t, c.Store(i).Leave(within(t, patience)))
		wantRoles(t, c.Store(outside), 3-i, 0)
	}
	for i := range 3 {
		c.Wipe(i)
	}
	// The last starts only once the others have been called, so no clock decides.
	for i := range 3 {
		c.Start(i)
		wantWaiting(t, c.Store(i), "add "+c.PeerAddr(outside))
	}

	member = []string{c.PeerAddr(outside)}
	c.Restart(0)
	for i := range 3 {
		wantValue(t, c.Store(i).Client(), "k", "v")
	}
}
