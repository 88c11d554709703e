package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
	"github.com/rangestore/rangestore/store/storetest"
)

func backUp(t *testing.T, c *client.Client, opts client.BackupOptions) (file string) {
	t.Helper()
	var backup bytes.Buffer
	_, err := c.Backup(within(t, patience), &backup, opts)
	must(t, err)
	file = filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(file, backup.Bytes(), 0o600))
	return file
}

func wantKind(t *testing.T, err, kind error, naming string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), naming) {
		t.Fatalf("got %v, want %q naming %q", err, kind, naming)
	}
}

func wantAbsent(t *testing.T, c *client.Client, key string) {
	t.Helper()
	_, err := c.Get(within(t, patience), []byte(key))
	wantKind(t, err, kv.ErrNotFound, "")
}

func timelineOf(t *testing.T, s *store.Store) uint64 {
	t.Helper()
	status, err := s.Client().Status(within(t, patience))
	must(t, err)
	return status.Timeline
}

// wantWhole waits until a cluster of three has three voters that agree.
func wantWhole(t *testing.T, c *storetest.Cluster) {
	t.Helper()
	c.WaitReady()
	wantRoles(t, c.Store(c.Leader()), 3, 0)
	v, err := c.Client().Verify(within(t, patience))
	if err != nil || len(v.Members) != 3 {
		t.Fatalf("verify: %+v, %v", v, err)
	}
}

func TestRestoreLeavesTheOldTimelineBehind(t *testing.T) {
	t.Parallel()
	ctx, orders := within(t, patience), kv.Prefix("orders/")
	c := storetest.New(t, storetest.Options{Nodes: 3})
	old := c.Client() // keeps its connections, its id and its sessions throughout
	acquire := func() *client.Lease {
		session, err := old.NewSession(ctx, "owner", patience)
		must(t, err)
		lease, err := session.TryAcquire(ctx, orders)
		must(t, err)
		return lease
	}
	write := func(lease *client.Lease, key string) {
		_, err := lease.Put(ctx, []byte(key), []byte("v"))
		must(t, err)
	}
	replicaDir := t.TempDir()
	follow := func(want string) replica.Stats {
		r, err := replica.Open(old, orders, replica.Options{Dir: replicaDir})
		must(t, err)
		defer func() { must(t, r.Close()) }()
		must(t, r.WaitCurrent(ctx))
		var keys []string
		for item, err := range r.Scan(orders) {
			must(t, err)
			keys = append(keys, string(item.Key))
		}
		if got := strings.Join(keys, " "); got != want {
			t.Fatalf("the replica holds %s, want %s", got, want)
		}
		return r.Stats()
	}

	lease := acquire()
	write(lease, "orders/kept")
	backup, fences := backUp(t, old, client.BackupOptions{}), []kv.Fence{lease.Fence()}
	must(t, lease.Release(ctx))
	lease = acquire()
	write(lease, "orders/lost")
	follow("orders/kept orders/lost")

	for round := range 2 {
		fences = append(fences, lease.Fence())
		for i := range 3 {
			c.Wipe(i)
		}
		_, err := store.Restore(ctx, backup, c.Dir(round), store.TimelineOptions{})
		must(t, err)
		c.Start(round)
		c.WaitReady()
		put(t, old, "alone", "serves")

		_, err = lease.Put(ctx, []byte("orders/late"), nil)
		wantKind(t, err, kv.ErrFenced, "")
		lease = acquire()
		for _, fence := range fences {
			_, err := old.Txn(ctx, kv.Txn{Fences: []kv.Fence{fence}, Then: []kv.Op{kv.Put([]byte("orders/late"), nil)}})
			wantKind(t, err, kv.ErrFenced, "")
			if next := lease.Fence(); next.Epoch <= fence.Epoch || next.Term <= fence.Term {
				t.Fatalf("fence %v follows %v", next, fence)
			}
		}
		key := fmt.Sprint("orders/round", round)
		write(lease, key)
		if stats := follow("orders/kept " + key); stats.Images == 0 {
			t.Fatalf("the old replica took no image: %+v", stats)
		}
		c.Start((round + 1) % 3)
		c.Start((round + 2) % 3)
		wantWhole(t, c)
	}
}

func TestOldMembersYieldToARestoredNode(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	put(t, c.Client(), "k", "kept")
	backup := backUp(t, c.Client(), client.BackupOptions{})
	put(t, c.Client(), "k", "lost")
	c.Wipe(0)
	_, err := store.Restore(t.Context(), backup, c.Dir(0), store.TimelineOptions{})
	must(t, err)
	c.Start(0)
	wantValue(t, c.Store(0).Client(), "k", "kept")
	extra := c.Add() // most of its join addresses lead to the old timeline
	wantValue(t, c.Store(extra).Client(), "k", "kept")

	for i := 1; i < 3; i++ {
		wantStopped(t, c.Store(i), kv.ErrWrongStore, "move this node's directory away")
		c.Wipe(i)
	}
	c.Start(1)
	wantWhole(t, c)
}

func TestRestoreRefuses(t *testing.T) {
	t.Parallel()
	source := t.TempDir()
	s := open(t, store.Options{Dir: source})
	put(t, s.Client(), "k", "kept")
	backup := backUp(t, s.Client(), client.BackupOptions{})
	put(t, s.Client(), "k", "later")
	restore := func(file, dir string) error {
		_, err := store.Restore(t.Context(), file, dir, store.TimelineOptions{})
		return err
	}
	if err := restore(backup, source); err == nil {
		t.Fatal("restored over a running node")
	}
	must(t, s.Close())
	wantKind(t, restore(backup, source), kv.ErrInvalid, "never overwrites")
	wantValue(t, open(t, store.Options{Dir: source}).Client(), "k", "later")
	wantKind(t, restore(backup, filepath.Dir(backup)), kv.ErrInvalid, "not empty")

	whole, err := os.ReadFile(backup)
	must(t, err)
	bad, dir := filepath.Join(t.TempDir(), "bad"), filepath.Join(t.TempDir(), "node")
	for _, data := range [][]byte{nil, whole[:len(whole)-1], bytes.Replace(whole, []byte("kept"), []byte("kelp"), 1), append(whole, '\n')} {
		must(t, os.WriteFile(bad, data, 0o600))
		wantKind(t, restore(bad, dir), kv.ErrDamaged, bad)
		if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("a refused restore made its directory: %v", err)
		}
	}

	// A restore that dies with the old timeline's state in place.
	d, err := nodedir.Open(dir)
	must(t, err)
	must(t, d.BeginRestore())
	must(t, node.WithStopped(dir, hclog.NewNullLogger(), func(s node.Stopped) error { return s.Restore(bytes.NewReader(whole)) }))
	must(t, d.Close())
	_, err = store.Open(store.Options{Dir: dir})
	wantKind(t, err, kv.ErrDamaged, "was interrupted")
	must(t, restore(backup, dir))
	wantValue(t, open(t, store.Options{Dir: dir}).Client(), "k", "kept")
}

// strand cuts a cluster of three apart, with a write that only one node's log
// holds, and returns that node.
func strand(t *testing.T, c *storetest.Cluster, key string) (survivor int) {
	t.Helper()
	eventually(t, func() error {
		c.Heal()
		survivor = c.Leader()
		c.Partition([]int{0}, []int{1}, []int{2})
		answer := make(chan *kvpb.Response, 1)
		putOnce(c.Store(survivor), key, func(resp *kvpb.Response) { answer <- resp })
		if resp := <-answer; resp.GetError().GetCode() != kvpb.Error_CODE_OUTCOME_UNKNOWN {
			return fmt.Errorf("the leader stepped down first: %v", resp)
		}
		return nil
	})
	return survivor
}

func TestRecoverKeepsAllThatTheLogHolds(t *testing.T) {
	t.Parallel()
	var option store.Survivor
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Recover = option }})
	put(t, c.Client(), "committed", "v")
	survivor := strand(t, c, "uncommitted")
	option = store.Survivor{ID: c.Store(survivor).ID(), Timeline: 1}
	eventually(t, func() error {
		status, err := c.Store(survivor).Client().Status(within(t, patience))
		if status.BestSurvivor != c.Store(survivor).ID() {
			return errors.Join(err, fmt.Errorf("status is %+v", status))
		}
		return nil
	})
	stale, dir := backUp(t, c.Store(survivor).Client(), client.BackupOptions{Stale: true}), t.TempDir()
	_, err := store.Restore(t.Context(), stale, dir, store.TimelineOptions{})
	must(t, err)
	restored := open(t, store.Options{Dir: dir}).Client()
	wantValue(t, restored, "committed", "v")
	wantAbsent(t, restored, "uncommitted")

	a, b := othersThan(survivor)
	c.Stop(survivor)
	c.Wipe(a)
	c.Wipe(b)
	c.Heal()
	t.Run("interrupted", func(t *testing.T) { testInterruptedRecovery(t, c.Dir(survivor)) })

	c.Start(survivor)
	wantValue(t, c.Store(survivor).Client(), "uncommitted", "v")
	timeline := timelineOf(t, c.Store(survivor))
	c.Start(a)
	c.Start(b)
	wantWhole(t, c)
	c.Restart(survivor)
	wantWhole(t, c)
	if again := timelineOf(t, c.Store(survivor)); again != timeline || timeline == 1 {
		t.Fatalf("the option led to timeline %d, and then to %d", timeline, again)
	}
}

// testInterruptedRecovery leaves copies of a survivor as a crash after each step
// would, and then starts them with no option.
func testInterruptedRecovery(t *testing.T, survivor string) {
	const base = 1 << 60
	for last := range 5 {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(survivor)))
		d, err := nodedir.Open(dir)
		must(t, err)
		must(t, node.WithStopped(dir, hclog.NewNullLogger(), func(s node.Stopped) error {
			steps := []func() error{
				func() error { return d.BeginRecovery(base) },
				func() error { _, err := s.ApplyLog(t.Context()); return err },
				func() error { return s.BeginTimeline(d.NodeID(), "", base) },
				func() error { return os.Remove(filepath.Join(dir, "raft.db")) },
				s.ResetLog,
			}
			for _, step := range steps[:last+1] {
				must(t, step())
			}
			return nil
		}))
		must(t, d.Close())
		s := open(t, store.Options{Dir: dir})
		wantValue(t, s.Client(), "uncommitted", "v")
		if got := timelineOf(t, s); got != base {
			t.Fatalf("interrupted after step %d, the node is on timeline %d", last, got)
		}
	}
}

func wantStopped(t *testing.T, s *store.Store, kind error, naming string) {
	t.Helper()
	select {
	case <-s.Done():
	case <-time.After(patience):
		t.Fatalf("node %s goes on in the old timeline", s.ID())
	}
	wantKind(t, s.Err(), kind, naming)
}

func TestALateNodeIgnoresTheRecoverOption(t *testing.T) {
	t.Parallel()
	var option store.Survivor
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Recover = option }})
	id := c.Store(0).ID()
	for i := range 3 {
		c.Stop(i)
	}
	_, err := store.Open(store.Options{Dir: c.Dir(0), Recover: store.Survivor{ID: id, Timeline: 2}})
	wantKind(t, err, kv.ErrInvalid, "is on timeline 1")
	_, err = store.Open(store.Options{Dir: c.Dir(0), Recover: store.Survivor{Timeline: 1}})
	wantKind(t, err, kv.ErrInvalid, "not NODE-ID:TIMELINE")

	must(t, option.UnmarshalText([]byte(id+":1")))
	c.Start(0)
	put(t, c.Store(0).Client(), "k", "acknowledged")
	c.Start(2)
	wantStopped(t, c.Store(2), kv.ErrWrongStore, "move this node's directory away")
	wantValue(t, c.Store(0).Client(), "k", "acknowledged")
}

func TestEmptiedNodesAfterALostQuorum(t *testing.T) {
	t.Parallel()
	var option store.Survivor
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Recover = option }})
	put(t, c.Client(), "k", "v")
	survivor := c.Leader()
	a, b := othersThan(survivor)
	loseQuorum := func() {
		c.Partition([]int{0}, []int{1}, []int{2})
		c.Stop(survivor)
		c.Wipe(a)
		c.Wipe(b)
		c.Heal()
	}
	loseQuorum()
	made, err := store.Recover(t.Context(), c.Dir(survivor), store.TimelineOptions{})
	must(t, err)
	startAll := func() {
		for _, i := range []int{survivor, a, b} {
			c.Start(i)
		}
	}
	startAll()
	wantWhole(t, c)
	wantRoles(t, c.Store(survivor), 3, 0)
	loseQuorum()
	startAll()

	// They adopt the store, receive none of it, and still name the survivor.
	for _, i := range []int{a, b} {
		eventually(t, func() error {
			status, err := c.Store(i).Client().Status(within(t, patience))
			if status.BestSurvivor != c.Store(survivor).ID() || status.Timeline != made.Timeline || len(status.Members) != 3 {
				return errors.Join(err, fmt.Errorf("status is %+v", status))
			}
			return nil
		})
	}
	option = store.Survivor{ID: c.Store(survivor).ID(), Timeline: made.Timeline}
	c.Stop(survivor)
	if got := timelineOf(t, c.Store(a)); got != made.Timeline {
		t.Fatalf("by itself, an emptied node reports timeline %d, want %d", got, made.Timeline)
	}

	// With nothing to lose, they follow the recovery as new nodes.
	old := map[int]string{a: c.Store(a).ID(), b: c.Store(b).ID()}
	c.Start(survivor)
	for i, id := range old {
		wantStopped(t, c.Store(i), store.ErrReopen, "restored or recovered")
		c.Restart(i)
		wantValue(t, c.Store(i).Client(), "k", "v")
		if c.Store(i).ID() == id {
			t.Errorf("node %d kept its id %s", i, id)
		}
	}
	wantWhole(t, c)
}
