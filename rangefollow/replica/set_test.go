package replica_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/rangefollow/internal/script"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

func between(start, end string) kv.Span { return kv.Span{Start: []byte(start), End: []byte(end)} }

func openSet(t *testing.T, source rangefollow.Source, dir string) *replica.Set {
	t.Helper()
	s, err := replica.OpenSet(source, replica.SetOptions{Dir: dir})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func add(t *testing.T, s *replica.Set, span kv.Span) *replica.Part {
	t.Helper()
	p, err := s.Add(span)
	check(t, err)
	return p
}

// reaches checks that p gets to lsn, and then equals its span.
func reaches(t *testing.T, p *replica.Part, c *client.Client, lsn uint64) {
	t.Helper()
	check(t, p.WaitFor(patient(t), lsn))
	if p.LSN() < lsn {
		t.Fatalf("waited for LSN %d, and %v is at %d", lsn, p.Span(), p.LSN())
	}
	matches(t, p, c)
}

func keeps(t *testing.T, s *replica.Set, want ...kv.Span) {
	t.Helper()
	if diff := cmp.Diff(want, s.Kept()); diff != "" {
		t.Fatalf("kept (-want +got):\n%s", diff)
	}
}

// metered counts the bytes that its streams are sent, and their resets.
type metered struct {
	rangefollow.Source
	bytes, resets atomic.Int64
}

func (m *metered) Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	return m.Source.Exchange(ctx, req, acks, func(batch *kvpb.FollowBatch) error {
		m.bytes.Add(int64(proto.Size(batch)))
		for _, event := range batch.GetEvents() {
			if event.GetRestart() != nil {
				m.resets.Add(1)
			}
		}
		return receive(batch)
	})
}

// awaitOneStream waits until the store has one follower, of that many ranges.
func awaitOneStream(t *testing.T, c *client.Client, ranges int) client.Follower {
	t.Helper()
	for ctx := patient(t); ; time.Sleep(50 * time.Millisecond) {
		followers, err := c.Followers(ctx)
		check(t, err)
		if len(followers) == 1 && len(followers[0].Ranges) == ranges {
			return followers[0]
		}
	}
}

func TestPartsEqualTheirSpansThroughRandomHistories(t *testing.T) {
	t.Parallel()
	short := storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 4000 }}
	for seed, cluster := range []storetest.Options{{}, {}, short, short} {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			if testing.Short() && seed%3 != 0 {
				t.Skip("the first and last seeds cover both kinds of storage and of history")
			}
			t.Parallel()
			c, ctx, dir := storetest.New(t, cluster).Client(), patient(t), []string{t.TempDir(), ""}[seed%2]
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			key := func() []byte { return []byte{'a' + byte(random.IntN(26))} }
			someSpan := func() kv.Span {
				at := key()
				return kv.Span{Start: at, End: []byte{at[0] + 1 + byte(random.IntN(4))}}
			}
			s := openSet(t, c, dir)
			var parts []*replica.Part
			shown := map[*replica.Part]uint64{}
			step := func() {
				switch at, span := key(), someSpan(); random.IntN(12) {
				case 0:
					check(t, c.Split(ctx, at))
				case 1:
					check(t, c.Split(ctx, at))
					check(t, c.Merge(ctx, at))
				case 2:
					write(t, c, kv.DeleteSpan(span))
				case 3:
					check(t, s.Forget(span))
				case 4, 5:
					parts = slices.DeleteFunc(parts, func(p *replica.Part) bool {
						if p.Span().Overlaps(span) {
							p.Close()
						}
						return p.Span().Overlaps(span)
					})
					parts = append(parts, add(t, s, span))
				default:
					write(t, c, kv.Put(at, make([]byte, random.IntN(500))), kv.Put(key(), key()), kv.Delete(key()))
				}
			}
			for round := range 8 {
				for range 30 {
					step()
					for _, p := range parts {
						lsn := p.LSN()
						if lsn < shown[p] {
							t.Fatalf("%v went back from LSN %d to %d", p.Span(), shown[p], lsn)
						}
						// Only a store that keeps its history can say what an old LSN held.
						if lsn > shown[p] && cluster.Configure == nil {
							matches(t, p, c)
						}
						shown[p] = lsn
					}
				}
				lsn := write(t, c, kv.Put(key(), nil))
				for _, p := range parts {
					reaches(t, p, c, lsn)
				}
				if round%3 == 2 {
					check(t, s.Close())
					s, parts = openSet(t, c, dir), nil
				}
			}
		})
	}
}

func TestSetRestsOnOneStream(t *testing.T) {
	t.Parallel()
	onDiskAndInMemory(t, func(t *testing.T, opts replica.Options) {
		t.Parallel()
		const count = 500
		c := storetest.New(t, storetest.Options{}).Client()
		var cuts [][]byte
		var puts []kv.Op
		for i := range 2*count + 1 {
			cuts = append(cuts, fmt.Appendf(nil, "k%05d", i))
			puts = append(puts, kv.Put(cuts[i], nil))
		}
		check(t, c.Split(patient(t), cuts...))
		write(t, c, puts...)
		s := openSet(t, c, opts.Dir)
		var parts []*replica.Part
		for i := range count {
			parts = append(parts, add(t, s, kv.Span{Start: cuts[2*i], End: cuts[2*i+1]}))
			if i%100 == 0 {
				check(t, parts[i].Ready(patient(t)))
			}
		}
		if f := awaitOneStream(t, c, count); !f.Span.Equal(kv.Span{Start: cuts[0], End: cuts[2*count-1]}) {
			t.Errorf("the follower is reported with the span %v", f.Span)
		}
		// One commit changes more ranges than a member's watcher remembers.
		lsn := write(t, c, puts...)
		for _, p := range parts {
			reaches(t, p, c, lsn)
		}

		// Closed parts leave the stream, and whoever waits meanwhile is not disturbed.
		for _, p := range parts[1:] {
			p.Close()
		}
		ctx, rested := context.WithCancel(patient(t))
		var writer sync.WaitGroup
		defer writer.Wait()
		defer rested()
		writer.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
				result, err := c.Put(ctx, cuts[0], nil)
				if err == nil {
					err = parts[0].WaitFor(ctx, result.LSN)
				}
				item, readErr := parts[0].Get(cuts[0])
				if ctx.Err() == nil && (err != nil || readErr != nil || item.ModLSN != result.LSN) {
					t.Errorf("after the write at LSN %d (%v), read %+v, %v", result.LSN, err, item, readErr)
					return
				}
			}
		})
		awaitOneStream(t, c, 1)
	})
}

func TestSetResumesSparselyUnderOtherBounds(t *testing.T) {
	t.Parallel()
	c, dir := storetest.New(t, storetest.Options{}).Client(), t.TempDir()
	var lsn uint64
	for _, prefix := range []string{"a", "b", "c", "e"} {
		lsn = load(t, c, prefix, 200, 1000)
	}
	s := openSet(t, c, dir)
	early := add(t, s, between("a", "c"))
	reaches(t, early, c, lsn)
	early.Close()
	lsn = write(t, c, kv.Delete([]byte("b000001")))
	reaches(t, add(t, s, between("c", "d")), c, lsn)
	check(t, s.Close())
	lsn = write(t, c, kv.Delete([]byte("c000001")), kv.Put([]byte("a"), nil), kv.Put([]byte("d"), nil))

	source := &metered{Source: c}
	s = openSet(t, source, dir)
	keeps(t, s, between("a", "d"))
	reaches(t, add(t, s, between("a", "b")), c, lsn)
	wide := add(t, s, between("b", "d"))
	reaches(t, wide, c, lsn)
	if source.resets.Load() != 0 || source.bytes.Load() > 2000 {
		t.Fatalf("three changes cost %d resets and %d bytes", source.resets.Load(), source.bytes.Load())
	}

	// Of a part that is half kept, only the other half is copied.
	wide.Close()
	reaches(t, add(t, s, between("b", "e")), c, lsn)
	if source.resets.Load() != 1 || source.bytes.Load() > 4000 {
		t.Fatalf("one more key cost %d resets and %d bytes", source.resets.Load(), source.bytes.Load())
	}
}

// Copies of more ages than a set resumes apart share a stream, from the oldest
// cursor. Until that has caught up, their keys are not those of its LSN.
func TestCopiesOfDifferentAgesShowNoMixture(t *testing.T) {
	t.Parallel()
	c, dir := storetest.New(t, storetest.Options{}).Client(), t.TempDir()
	prefixes := []string{"a", "c", "e", "g", "i"}
	var lsn uint64
	for _, prefix := range prefixes {
		lsn = write(t, c, kv.Put([]byte(prefix), nil))
		s := openSet(t, c, dir)
		reaches(t, add(t, s, kv.Prefix(prefix)), c, lsn)
		check(t, s.Close())
	}
	for _, source := range []rangefollow.Source{script.NewSource(t), script.NewSource(t), c} {
		s := openSet(t, source, dir)
		var parts []*replica.Part
		for _, prefix := range prefixes {
			parts = append(parts, add(t, s, kv.Prefix(prefix)))
		}
		check(t, parts[len(parts)-1].Ready(patient(t)))
		for _, p := range parts {
			if source == rangefollow.Source(c) {
				reaches(t, p, c, lsn)
			} else if p.LSN() != 0 {
				matches(t, p, c)
			}
		}
		check(t, s.Close())
	}
}

func TestForgetSparesOpenParts(t *testing.T) {
	t.Parallel()
	cluster, dir := storetest.New(t, storetest.Options{}), t.TempDir()
	c := cluster.Client()
	lsn := write(t, c, kv.Put([]byte("a"), []byte("1")), kv.Put([]byte("b"), []byte("1")), kv.Put([]byte("c"), []byte("1")))
	s := openSet(t, c, dir)
	all := add(t, s, between("a", "e"))
	reaches(t, all, c, lsn)
	all.Close()
	keeps(t, s, between("a", "e"))
	middle := add(t, s, between("b", "c"))
	all.Close() // again, which must do nothing
	check(t, s.Forget(between("a", "d")))
	keeps(t, s, between("b", "c"), between("d", "e"))
	holds(t, middle, "b=1")
	check(t, s.Close())

	// What was kept is served without the cluster, and what was forgotten is not.
	lsn = write(t, c, kv.Delete([]byte("a")))
	cluster.Stop(0)
	s = openSet(t, c, dir)
	keeps(t, s, between("b", "c"), between("d", "e"))
	first, middle := add(t, s, between("a", "b")), add(t, s, between("b", "c"))
	check(t, middle.Ready(patient(t)))
	holds(t, middle, "b=1")
	_, err := first.Get([]byte("a"))
	fails(t, err, replica.ErrNotReady)
	cluster.Start(0)
	reaches(t, first, c, lsn)
}

func TestKillInMidImageLeavesASetAsItWas(t *testing.T) {
	t.Parallel()
	cluster, dir := storetest.New(t, storetest.Options{}), t.TempDir()
	c := cluster.Client()
	lsn := write(t, c, kv.Put([]byte("a"), []byte("1")))
	s := openSet(t, c, dir)
	reaches(t, add(t, s, between("a", "b")), c, lsn)
	check(t, s.Close())
	load(t, c, "b", 6000, 1000)
	killChild(t, cluster, setChild+dir, func(line string) bool { return line == "stalled" })

	lsn = write(t, c, kv.Delete([]byte("b000001")))
	s = openSet(t, c, dir)
	keeps(t, s, between("a", "b"))
	reaches(t, add(t, s, span), c, lsn)
}

// setChild, before a child's directory, makes it a set with one part.
const setChild = "set:"

func runSetChild(source rangefollow.Source, dir string) error {
	s, err := replica.OpenSet(source, replica.SetOptions{Dir: dir})
	if err != nil {
		return err
	}
	if _, err := s.Add(span); err != nil {
		return err
	}
	select {
	case <-s.Done():
	case <-time.After(time.Minute):
	}
	return s.Err()
}

func TestSetOfAnotherStoreFails(t *testing.T) {
	t.Parallel()
	c, dir := storetest.New(t, storetest.Options{}).Client(), t.TempDir()
	s := openSet(t, c, dir)
	reaches(t, add(t, s, between("a", "b")), c, 1)
	check(t, s.Close())

	// The part is not kept, so only the set knows which store it must be of.
	s = openSet(t, storetest.New(t, storetest.Options{}).Client(), dir)
	fails(t, add(t, s, between("m", "n")).Ready(patient(t)), kv.ErrWrongStore)
	fails(t, s.Err(), kv.ErrWrongStore)
}

func TestSetRefusesMisuse(t *testing.T) {
	t.Parallel()
	source, dir, single := script.NewSource(t), t.TempDir(), t.TempDir()
	s := openSet(t, source, dir)
	p := add(t, s, between("c", "e"))
	add(t, s, between("e", "f"))
	for _, bad := range []kv.Span{{}, between("d", "e"), between("a", "d"), between("b", "a"), between("a", "a"), kv.Prefix(kv.Reserved + "g")} {
		_, err := s.Add(bad)
		fails(t, err, kv.ErrInvalid)
	}
	var err error
	for i := 0; err == nil && i <= kv.MaxFollowSpansSize/8000; i++ {
		_, err = s.Add(kv.Only(fmt.Appendf(bytes.Repeat([]byte("x"), 4000), "%04d", i)))
	}
	fails(t, err, kv.ErrLimit)

	p.Close()
	fails(t, p.Ready(patient(t)), kv.ErrClosed)
	check(t, s.Close())
	_, err = s.Add(p.Span())
	fails(t, err, kv.ErrClosed)

	_, err = replica.Open(source, kv.Span{}, replica.Options{Dir: dir})
	fails(t, err, kv.ErrWrongStore)
	_, err = replica.OpenReadOnly(dir, nil)
	fails(t, err, kv.ErrWrongStore)
	check(t, open(t, source, span, replica.Options{Dir: single}).Close())
	_, err = replica.OpenSet(source, replica.SetOptions{Dir: single})
	fails(t, err, kv.ErrWrongStore)
}
