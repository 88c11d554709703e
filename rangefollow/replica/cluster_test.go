package replica_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

// forgetful is a node that keeps next to no history.
var forgetful = storetest.Options{Configure: func(_ int, o *store.Options) { o.History, o.HistorySize = time.Millisecond, 1 }}

func write(t *testing.T, c *client.Client, ops ...kv.Op) uint64 {
	t.Helper()
	result, err := c.Txn(patient(t), kv.Txn{Then: ops})
	check(t, err)
	return result.LSN
}

// load writes n values of the given size under prefix, and returns the last LSN.
func load(t *testing.T, c *client.Client, prefix string, n, size int) (lsn uint64) {
	t.Helper()
	var ops []kv.Op
	for i := range n {
		ops = append(ops, kv.Put(fmt.Appendf(nil, "%s%06d", prefix, i), make([]byte, size)))
		if len(ops) == 1000 || i == n-1 {
			lsn, ops = write(t, c, ops...), nil
		}
	}
	return lsn
}

// awaitTrim waits until the range that holds key has lost its record at lsn.
func awaitTrim(t *testing.T, c *client.Client, key string, lsn uint64) {
	t.Helper()
	for ctx := patient(t); ; time.Sleep(20 * time.Millisecond) {
		ranges, err := c.Ranges(ctx, kv.Only([]byte(key)))
		check(t, err)
		if ranges[0].Horizon >= lsn {
			return
		}
	}
}

func collect(t *testing.T, scan iter.Seq2[kv.Item, error]) (items []kv.Item) {
	t.Helper()
	for item, err := range scan {
		check(t, err)
		items = append(items, item)
	}
	return items
}

// copyOfSpan is a replica or a part.
type copyOfSpan interface {
	Span() kv.Span
	View() (*replica.View, error)
}

// matches checks that r equals its span as of the LSN that it claims.
func matches(t *testing.T, r copyOfSpan, c *client.Client) {
	t.Helper()
	view, err := r.View()
	check(t, err)
	defer view.Close()
	want := collect(t, c.Scan(patient(t), r.Span(), client.At(view.LSN())))
	if diff := cmp.Diff(want, collect(t, view.Scan(kv.Span{})), cmp.Comparer(bytes.Equal)); diff != "" {
		t.Fatalf("at LSN %d (-store +replica):\n%.2000s", view.LSN(), diff)
	}
}

// level checks that r, once current, has the store's keys and positions.
func level(t *testing.T, r *replica.Replica, c *client.Client) {
	t.Helper()
	check(t, r.WaitCurrent(patient(t)))
	matches(t, r, c)
	ranges, err := c.Ranges(patient(t), r.Span())
	check(t, err)
	var want []rangefollow.RangeStreamPosition
	for _, rng := range ranges {
		want = append(want, rangefollow.RangeStreamPosition(rng.Position))
	}
	byID := cmpopts.SortSlices(func(a, b rangefollow.RangeStreamPosition) bool { return a.RangeID < b.RangeID })
	if diff := cmp.Diff(want, r.Stats().Positions, byID); diff != "" {
		t.Fatalf("positions (-store +replica):\n%s", diff)
	}
	if stats := r.Stats(); stats.Refusals != 0 {
		t.Fatalf("a healthy member was refused: %s", stats.LastRefusal)
	}
}

func TestResumeCostsWhatChanged(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.History = time.Millisecond }}).Client()
	check(t, c.Split(patient(t), []byte("in/"), []byte("in/2"), []byte("in0")))
	load(t, c, "in/1", 4000, 1000)
	load(t, c, "in/2", 10, 1000)
	opts := replica.Options{Dir: t.TempDir()}
	resume := func() replica.Stats {
		t.Helper()
		r := open(t, c, kv.Prefix("in/"), opts)
		level(t, r, c)
		check(t, r.Close())
		return r.Stats()
	}
	if stats := resume(); stats.Images != 1 || stats.Bytes < 4_000_000 {
		t.Fatalf("the first fill was %+v", stats)
	}

	first := load(t, c, "out/", 1, 100)
	for i := range 10 {
		write(t, c, kv.Put(fmt.Appendf(nil, "in/1%06d", i), []byte("changed")))
		load(t, c, "out/", 2000, 100)
	}
	awaitTrim(t, c, "out/", first+20)
	if stats := resume(); stats.Images != 0 || stats.Records != 10 || stats.Bytes > 2000 {
		t.Fatalf("ten changes cost %+v", stats)
	}

	// Only the small range falls below its horizon.
	awaitTrim(t, c, "in/2", write(t, c, kv.DeleteSpan(kv.Prefix("in/2"))))
	write(t, c, kv.Put([]byte("in/1"), nil))
	if stats := resume(); stats.Images != 1 || stats.Records != 1 || stats.Bytes > 2000 {
		t.Fatalf("an image of the small range cost %+v", stats)
	}
}

func TestReplicaEqualsTheStoreThroughRandomHistories(t *testing.T) {
	t.Parallel()
	for seed, cluster := range []storetest.Options{{}, {Configure: func(_ int, o *store.Options) { o.HistorySize = 4000 }}} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			c, ctx := storetest.New(t, cluster).Client(), patient(t)
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			key := func() []byte { return []byte{'a' + byte(random.IntN(26))} }
			span, opts := kv.Span{Start: []byte("d"), End: []byte("u")}, replica.Options{Dir: t.TempDir()}
			live := open(t, c, span, replica.Options{})
			for range 12 {
				for range 30 {
					switch at := key(); random.IntN(8) {
					case 0:
						check(t, c.Split(ctx, at))
					case 1:
						check(t, c.Split(ctx, at))
						check(t, c.Merge(ctx, at))
					case 2:
						write(t, c, kv.DeleteSpan(kv.Span{Start: at, End: []byte{at[0] + 3}}))
					default:
						write(t, c, kv.Put(at, make([]byte, random.IntN(500))), kv.Put(key(), key()), kv.Delete(key()))
					}
				}
				resumed := open(t, c, span, opts)
				level(t, resumed, c)
				check(t, resumed.Close())
				level(t, live, c)
			}
		})
	}
}

func TestReplicaServesWhileTheClusterIsDown(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{})
	c, opts := cluster.Client(), replica.Options{Dir: t.TempDir()}
	r := open(t, c, span, opts)
	write(t, c, kv.Put([]byte("a"), []byte("1")))
	check(t, r.WaitFor(patient(t), write(t, c, kv.Put([]byte("z"), nil))))
	cluster.Stop(0)
	check(t, r.Close())

	r = open(t, c, span, opts)
	holds(t, r, "a=1")
	cluster.Start(0)
	check(t, r.WaitFor(patient(t), write(t, c, kv.Put([]byte("b"), []byte("2")))))
	holds(t, r, "a=1 b=2")
	check(t, r.Close())

	r = open(t, storetest.New(t, storetest.Options{}).Client(), span, opts)
	fails(t, r.WaitCurrent(patient(t)), kv.ErrWrongStore)
	cluster.Stop(0)
	_, err := replica.Open(c, span, replica.Options{Dir: cluster.Dir(0)})
	fails(t, err, kv.ErrWrongStore)
}

func TestKillInMidImageLeavesTheOldCopy(t *testing.T) {
	t.Parallel()
	cluster, dir := storetest.New(t, forgetful), t.TempDir()
	c := cluster.Client()
	session, err := c.NewSession(patient(t), "holder", time.Minute)
	check(t, err)
	attached := kv.Put([]byte("attached"), []byte("1"))
	attached.Session = session.ID()
	write(t, c, attached, kv.Put([]byte("deleted"), []byte("1")))
	r := open(t, c, span, replica.Options{Dir: dir})
	level(t, r, c)
	check(t, r.Close())

	write(t, c, kv.Delete([]byte("deleted")))
	check(t, session.Close())
	awaitTrim(t, c, "a", load(t, c, "b", 6000, 1000))
	killChild(t, cluster, dir, func(line string) bool { return line == "stalled" })

	stopped, err := replica.OpenReadOnly(dir, nil)
	check(t, err)
	holds(t, stopped, "attached=1 deleted=1")
	check(t, stopped.Close())
	r = open(t, c, span, replica.Options{Dir: dir})
	level(t, r, c)
	for _, key := range []string{"attached", "deleted"} {
		_, err := r.Get([]byte(key))
		fails(t, err, kv.ErrNotFound)
	}
}

func TestKilledReplicaNeverGoesBack(t *testing.T) {
	t.Parallel()
	cluster, dir := storetest.New(t, storetest.Options{}), t.TempDir()
	c := cluster.Client()
	ctx, stop := context.WithCancel(patient(t))
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			// Whatever becomes of a write, the replica must agree with the store.
			_, _ = c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Add([]byte("a"), 1), kv.Add([]byte("b"), -1)}})
		}
	}()
	for round := range 5 {
		var shown uint64
		lines := 0
		killChild(t, cluster, dir, func(line string) bool {
			var err error
			shown, err = strconv.ParseUint(line, 10, 64)
			check(t, err)
			lines++
			return lines > 7*round
		})
		r, err := replica.OpenReadOnly(dir, nil)
		check(t, err)
		if r.LSN() < shown {
			t.Errorf("showed LSN %d, and came back at %d", shown, r.LSN())
		}
		matches(t, r, c)
		check(t, r.Close())
	}
}

// childVariable makes the test binary a replica: "ENDPOINT DIR".
const childVariable = "REPLICA_TEST_CHILD"

// killChild runs a replica in another process, and kills that once it prints a
// line that enough likes.
func killChild(t *testing.T, cluster *storetest.Cluster, dir string, enough func(line string) bool) {
	t.Helper()
	ctx, kill := context.WithCancel(patient(t))
	child := exec.CommandContext(ctx, os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childVariable+"="+cluster.Endpoints()[0]+" "+dir), os.Stderr
	output, err := child.StdoutPipe()
	check(t, err)
	check(t, child.Start())
	defer func() { kill(); _ = child.Wait() }()
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if enough(lines.Text()) {
			return
		}
	}
	t.Fatal("the child ended by itself")
}

// runChild prints each LSN that its replica shows, for at most a minute.
func runChild(arguments string) error {
	endpoint, dir, _ := strings.Cut(arguments, " ")
	c, err := client.Dial(client.Options{Endpoints: []string{endpoint}})
	if err != nil {
		return err
	}
	if dir, ok := strings.CutPrefix(dir, setChild); ok {
		return runSetChild(stalling{c}, dir)
	}
	r, err := replica.Open(stalling{c}, span, replica.Options{Dir: dir})
	if err != nil {
		return err
	}
	var shown uint64
	for start := time.Now(); time.Since(start) < time.Minute && r.Err() == nil; time.Sleep(100 * time.Microsecond) {
		if lsn := r.LSN(); lsn != shown {
			shown = lsn
			fmt.Println(lsn)
		}
	}
	return r.Err()
}

// stalling stops for good once 3 MB of images have been staged.
type stalling struct{ rangefollow.Source }

func (s stalling) Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	staged := 0
	return s.Source.Exchange(ctx, req, acks, func(batch *kvpb.FollowBatch) error {
		if staged > 3<<20 {
			fmt.Println("stalled")
			<-ctx.Done()
		}
		for _, event := range batch.GetEvents() {
			for _, item := range event.GetImage().GetItems() {
				staged += len(item.GetValue())
			}
		}
		return receive(batch)
	})
}

func TestStalenessCountsTheTimeThatMarksWait(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{}).Client()
	steps := make(chan struct{})
	r := open(t, c, kv.Span{}, replica.Options{OnChange: func(u replica.Update) {
		if !u.Reloaded {
			<-steps
		}
	}})
	release := sync.OnceFunc(func() { close(steps) })
	defer release()
	check(t, r.Ready(patient(t)))
	awaitPut := func(lsn uint64) {
		for ctx := patient(t); r.LSN() < lsn; time.Sleep(time.Millisecond) {
			check(t, ctx.Err())
		}
	}
	// A second follower shows when the member has sent its followers a current mark.
	awaitRound := func() {
		marks := 0
		for event, err := range c.Follow(patient(t), kv.Span{}, rangefollow.Options{FromNow: true}) {
			if check(t, err); event.Current {
				marks++
			}
			if marks == 2 {
				return
			}
		}
	}
	awaitPut(write(t, c, kv.Put([]byte("k"), nil)))
	awaitRound()
	second := write(t, c, kv.Put([]byte("k"), nil))
	awaitRound()
	third := write(t, c, kv.Put([]byte("k"), nil))
	written := time.Now()
	awaitRound()

	steps <- struct{}{} // it reads the waiting marks, up to the second write
	awaitPut(second)
	behind := time.Since(written)
	if staleness, known := r.Staleness(); r.LSN() < third && (!known || staleness < behind) {
		t.Errorf("staleness is %v, and the copy has lacked a write for %v", staleness, behind)
	}

	// The bound falls again on the same stream.
	release()
	for ctx := patient(t); ; time.Sleep(20 * time.Millisecond) {
		check(t, ctx.Err())
		since := time.Since(written)
		if staleness, _ := r.Staleness(); staleness < since {
			break
		}
	}
	if r.LSN() < third {
		t.Errorf("the copy claims to hold the write at LSN %d, and is at %d", third, r.LSN())
	}
}
