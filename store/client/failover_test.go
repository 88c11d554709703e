package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

// dialFrom returns a client that begins with node first.
func dialFrom(t *testing.T, cluster *storetest.Cluster, first int) *client.Client {
	endpoints := cluster.Endpoints()
	return dial(t, append(endpoints[first:], endpoints[:first]...)...)
}

func TestEveryWriteHappensOnceThroughFaults(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	c := cluster.Client()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	var (
		added   atomic.Int64
		stop    atomic.Bool
		writers sync.WaitGroup
	)
	for range 8 {
		writers.Go(func() {
			for !stop.Load() {
				if _, err := c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Add([]byte("n"), 1)}}); err != nil {
					t.Error(err)
					return
				}
				added.Add(1)
			}
		})
	}
	finish := func() {
		stop.Store(true)
		writers.Wait()
	}
	defer finish()
	progress := func() {
		goal := added.Load() + 50
		eventually(t, "writes go on", func() bool { return added.Load() >= goal })
	}

	for i := range 3 {
		progress()
		cluster.Restart(i)
		cluster.WaitReady()
	}
	for _, fault := range []func(int){cluster.Isolate, cluster.Freeze} {
		progress()
		fault(cluster.Leader())
		progress()
		cluster.Heal()
		cluster.WaitReady()
	}
	finish()
	wantValue(t, c, "n", fmt.Sprint(added.Load()))
}

func TestClientMovesToTheLeader(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	var (
		taps      []*tap
		endpoints []string
	)
	first := cluster.Leader() + 1
	for i := range 3 {
		taps = append(taps, tapOn(cluster.Store((first+i)%3)))
		endpoints = append(endpoints, listen(t, taps[i]))
	}
	c, ctx := dial(t, endpoints...), testContext(t)
	held := taps[0].hold(backend.IsQuery)
	inFlight := async(func() error { return c.Ready(ctx) })
	release := receive(t, held)
	eventually(t, "a write goes straight to the leader", func() bool {
		leader := taps[(cluster.Leader()-first+3)%3]
		before := leader.commands.Load()
		check(t, errOf(c.Put(ctx, []byte("k"), nil)))
		return leader.commands.Load() > before
	})
	release()
	check(t, inFlight())
}

func TestShortSessionOutlivesAFrozenMember(t *testing.T) {
	t.Parallel()
	s := openStore(t)
	frozen, healthy := tapOn(s), tapOn(s)
	c := dial(t, listen(t, frozen), listen(t, healthy))
	session, err := c.NewSession(testContext(t), "s", shortTTL)
	check(t, err)

	var renewals atomic.Int64
	healthy.meddle(func(req *kvpb.Request, done reply) {
		renewals.Add(1)
		healthy.pass(req, done)
	})
	frozen.meddle(func(*kvpb.Request, reply) {})
	eventually(t, "a TTL has passed", func() bool { return renewals.Load() > 3 || session.Context().Err() != nil })
	check(t, context.Cause(session.Context()))
}

func TestScanResumesAtItsLSNOnAnotherMember(t *testing.T) {
	t.Parallel()
	const keys = 100
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	ctx, value := testContext(t), make([]byte, 64<<10) // far more in all than a stream buffers
	for i := range keys {
		check(t, errOf(cluster.Client().Put(ctx, fmt.Appendf(nil, "%03d", i), value)))
	}
	serving := (cluster.Leader() + 1) % 3
	seen := 0
	for item, err := range dialFrom(t, cluster, serving).Scan(ctx, kv.Span{}, client.Limit(keys-1)) {
		if check(t, err); string(item.Key) != fmt.Sprintf("%03d", seen) {
			t.Fatalf("item %d has key %q", seen, item.Key)
		}
		clear(item.Key)
		if seen++; seen == 1 {
			check(t, errOf(cluster.Client().Txn(ctx, kv.Txn{Then: []kv.Op{kv.DeleteSpan(kv.Span{})}})))
			cluster.Stop(serving)
		}
	}
	if seen != keys-1 {
		t.Fatalf("the scan yielded %d items, want %d", seen, keys-1)
	}
}

func TestWithoutAQuorumOnlyStaleReadsAndStatusWork(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{Nodes: 3})
	ctx, k := testContext(t), []byte("k")
	check(t, errOf(cluster.Client().Put(ctx, k, k)))
	wantValue(t, cluster.Store(2).Client(), "k", "k")
	cluster.Isolate(2)
	cluster.Stop(0)
	cluster.Stop(1)

	c := dialFrom(t, cluster, 0)
	check(t, errOf(c.Get(ctx, k, client.Stale())))
	check(t, errOf(c.Status(ctx)))
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond)
	defer cancel()
	get := async(func() error { return errOf(c.Get(brief, k)) })
	wantError(t, errOf(c.Put(brief, k, nil)), kv.ErrUnavailable, context.DeadlineExceeded)
	wantError(t, get(), kv.ErrUnavailable, context.DeadlineExceeded)
}

func TestAnotherStoreIsRefused(t *testing.T) {
	t.Parallel()
	own, stranger := storetest.New(t, storetest.Options{}), storetest.New(t, storetest.Options{})
	c, ctx, k := dial(t, own.Endpoints()[0], stranger.Endpoints()[0]), testContext(t), []byte("k")
	check(t, c.Ready(ctx))
	own.Stop(0)
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	wantError(t, errOf(c.Put(brief, k, k)), kv.ErrWrongStore)
	wantValue(t, stranger.Client(), "k", "")

	own.Start(0)
	check(t, errOf(c.Put(ctx, k, k)))
	wantValue(t, own.Client(), "k", "k")
}

// swapWithLostReply commits a compare-and-swap through tp and holds its reply
// back. Retry tells the client that the reply is lost, and checks that what it
// then gets from the given node is the first answer, with no second effect.
func swapWithLostReply(t *testing.T, tp *tap, c *client.Client) (retry func(*store.Store)) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	answered, lose := make(chan *kvpb.Response, 1), make(chan func(), 1)
	var lost atomic.Bool
	tp.meddle(func(req *kvpb.Request, done reply) {
		switch {
		case !isTxn(req) || lost.Load():
			tp.pass(req, done)
		case len(answered) == 0:
			tp.pass(req, func(resp *kvpb.Response) {
				if resp.GetError() != nil {
					done(resp)
					return
				}
				answered <- resp
				lose <- func() { done(backend.Failure(kv.ErrOutcomeUnknown)) }
			})
		default: // the client has tired of waiting
			done(backend.Failure(kv.ErrUnavailable))
		}
	})
	k := []byte("k")
	var result kv.Result
	swap := async(func() (err error) {
		result, err = c.Txn(ctx, kv.Txn{If: []kv.Compare{kv.Absent(k)}, Then: []kv.Op{kv.Add(k, 1)}, Else: []kv.Op{kv.Add(k, 100)}})
		return err
	})
	loseReply := receive(t, lose)
	return func(s *store.Store) {
		tp.node.Store(s)
		lost.Store(true)
		loseReply()
		check(t, swap())
		lsn := (<-answered).GetLsn()
		item := kv.Item{Key: k, Value: []byte("1"), CreateLSN: lsn, ModLSN: lsn, Version: 1}
		if diff := cmp.Diff(kv.Result{LSN: lsn, Succeeded: true, Ops: []kv.OpResult{{Items: []kv.Item{item}}}}, result); diff != "" {
			t.Error(diff)
		}
		wantValue(t, c, "k", "1")
	}
}

func TestRetryAfterTheLeaderDiedGetsTheFirstAnswer(t *testing.T) {
	eachTransport(t, func(t *testing.T, connect transport) {
		cluster := storetest.New(t, storetest.Options{Nodes: 3})
		leader := cluster.Leader()
		tp := tapOn(cluster.Store(leader))
		retry := swapWithLostReply(t, tp, connect(t, tp))
		cluster.Isolate(leader)
		cluster.Stop(leader)
		retry(cluster.Store((leader + 1) % 3))
	})
}

// raftEvents reads a node's log for cuts of its Raft log and for snapshot installs.
type raftEvents struct {
	cuts      atomic.Int64
	installed atomic.Bool
}

func (e *raftEvents) Write(line []byte) (int, error) {
	switch text := string(line); {
	case strings.Contains(text, "cut the log"):
		e.cuts.Add(1)
	case strings.Contains(text, "Installed remote snapshot"):
		e.installed.Store(true)
	}
	return len(line), nil
}

func TestRetryAfterASnapshotInstallGetsTheFirstAnswer(t *testing.T) {
	eachTransport(t, func(t *testing.T, connect transport) {
		const logSize = 64 << 10
		var logs [3]raftEvents
		cluster := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
			o.RaftLogSize = logSize
			o.Logger = hclog.New(&hclog.LoggerOptions{Output: &logs[i], Level: hclog.Debug})
		}})
		leader := cluster.Leader()
		lagging, third := (leader+1)%3, (leader+2)%3
		cluster.Stop(lagging)
		tp := tapOn(cluster.Store(leader))
		retry := swapWithLostReply(t, tp, connect(t, tp))

		fill := func() {
			check(t, errOf(cluster.Client().Put(testContext(t), []byte("filler"), make([]byte, logSize/4))))
		}
		cuts := logs[leader].cuts.Load()
		eventually(t, "the log has left the lagging node behind", func() bool {
			fill()
			return logs[leader].cuts.Load() >= cuts+3
		})
		cluster.Start(lagging)
		cluster.WaitReady()
		eventually(t, "the lagging node installs a snapshot", logs[lagging].installed.Load)

		// Only the lagging node can win once it has a write that the third lacks,
		// so the answer comes from what it installed.
		cluster.Stop(third)
		fill()
		wantValue(t, cluster.Store(lagging).Client(), "k", "1")
		cluster.Isolate(leader)
		cluster.Stop(leader)
		cluster.Start(third)
		retry(cluster.Store(lagging))
	})
}
