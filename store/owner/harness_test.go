package owner_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, for elections and for sessions to expire.
	must(flag.Set("test.parallel", "16"))
	goleak.VerifyTestMain(m)
}

const (
	groupName = "shop/carts"
	prefix    = "shop/carts/"
	// crashTTL is for instances whose sessions a test lets expire.
	crashTTL = 2 * time.Second
)

// env is a cluster, and the settings that instances join its group with.
type env struct {
	*testing.T
	ctx     context.Context
	cluster *storetest.Cluster
	c       *client.Client
	opts    owner.Options
	// abrupt says that ranges may end with writes in flight.
	abrupt bool
}

func newEnv(t *testing.T, opts storetest.Options) *env {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	e := &env{T: t, ctx: ctx, cluster: storetest.New(t, opts)}
	e.c = e.cluster.Client()
	e.opts = owner.Options{Group: groupName, Span: kv.Prefix(prefix), Ranges: 6, TTL: time.Hour}
	return e
}

func eachBackend(t *testing.T, test func(e *env)) {
	t.Parallel()
	t.Run("remote", func(t *testing.T) { test(newEnv(t, storetest.Options{})) })
	t.Run("embedded", func(t *testing.T) {
		e := newEnv(t, storetest.Options{})
		e.c = e.cluster.Store(0).Client()
		test(e)
	})
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (e *env) await(what string, done func() bool) {
	e.Helper()
	for !done() {
		select {
		case <-time.After(5 * time.Millisecond):
		case <-e.ctx.Done():
			e.Fatalf("gave up waiting until %s", what)
		}
	}
}

// member is an instance that remembers every Range that it was given.
type member struct {
	*owner.Instance
	name string

	mu    sync.Mutex
	given []*owner.Range
}

func (e *env) join(name string) *member {
	e.Helper()
	return e.joinWith(e.c, name, nil)
}

func (e *env) joinWith(c *client.Client, name string, serve func(context.Context, *owner.Range) error) *member {
	e.Helper()
	m, opts := &member{name: name}, e.opts
	opts.Name, opts.Address = name, name+":80"
	opts.Logger = hclog.New(&hclog.LoggerOptions{Name: name, Output: e.Output(), Level: hclog.Debug})
	var err error
	m.Instance, err = owner.Join(e.ctx, c, opts, func(ctx context.Context, r *owner.Range) error {
		m.mu.Lock()
		m.given = append(m.given, r)
		m.mu.Unlock()
		if serve == nil {
			return nil
		}
		return serve(ctx, r)
	})
	check(e, err)
	e.Cleanup(func() {
		if err := m.Close(); err != nil {
			e.Logf("closing %s: %v", name, err)
		}
	})
	return m
}

func (m *member) history() []*owner.Range {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.given)
}

// ranges returns what the member serves, in key order.
func (m *member) ranges() []*owner.Range {
	served := slices.DeleteFunc(m.history(), func(r *owner.Range) bool {
		local, _ := m.Local(r.Span().Start)
		return local != r
	})
	slices.SortFunc(served, byStart)
	return served
}

func byStart(a, b *owner.Range) int {
	return cmp.Compare(string(a.Span().Start), string(b.Span().Start))
}

func spansOf(ranges []*owner.Range) (spans []string) {
	for _, r := range ranges {
		spans = append(spans, r.Span().String())
	}
	return spans
}

// settle waits until the members' ranges tile the span with counts within one of
// each other, and returns them in key order.
func (e *env) settle(members ...*member) (all []*owner.Range) {
	e.Helper()
	e.await("the ranges are spread evenly", func() bool {
		var counts []int
		all = nil
		for _, m := range members {
			ranges := m.ranges()
			all, counts = append(all, ranges...), append(counts, len(ranges))
		}
		slices.SortFunc(all, byStart)
		next := e.opts.Span.Start
		for _, r := range all {
			if !slices.Equal(r.Span().Start, next) {
				return false
			}
			next = r.Span().End
		}
		return slices.Equal(next, e.opts.Span.End) && slices.Max(counts)-slices.Min(counts) <= 1
	})
	return all
}

// route calls use with the Range of key until that has not been replaced.
func (e *env) route(members []*member, key []byte, use func(*owner.Range) error) error {
	for e.ctx.Err() == nil {
		for _, m := range members {
			if r, ok := m.Local(key); ok {
				if err := use(r); !errors.Is(err, kv.ErrFenced) {
					return err
				}
			}
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("nobody serves %q", key)
}

func idKey(id int) []byte { return owner.Key(prefix, strconv.Itoa(id)) }

// fill stores value under the first n ids.
func (e *env) fill(n int, value []byte, members ...*member) {
	e.Helper()
	var puts sync.WaitGroup
	for id := range n {
		puts.Go(func() {
			err := e.route(members, idKey(id), func(r *owner.Range) error { return errOf(r.Put(e.ctx, idKey(id), value)) })
			if err != nil {
				e.Error(err)
			}
		})
	}
	puts.Wait()
}

// wantKeys checks how many keys the local copies of ranges hold.
func (e *env) wantKeys(ranges []*owner.Range, want int) {
	e.Helper()
	got := 0
	for _, r := range ranges {
		for _, err := range r.Scan(e.ctx, kv.Span{}) {
			check(e, err)
			got++
		}
	}
	if got != want {
		e.Errorf("the local copies hold %d keys, want %d", got, want)
	}
}

// load keeps counters rising by a local read and a blind write, so that a copy
// which lacks any earlier write fails the test.
type load struct {
	members atomic.Pointer[[]*member]
	writes  atomic.Int64
	stop    func()
}

func (e *env) startLoad(members ...*member) *load {
	const counters = 12
	var (
		l       load
		over    atomic.Bool
		writers sync.WaitGroup
	)
	l.members.Store(&members)
	for id := range counters {
		writers.Go(func() {
			key := append(idKey(id), "counter"...)
			for n := 0; !over.Load(); n++ {
				if err := l.raise(e, key, n); err != nil {
					e.Error(err)
					return
				}
				l.writes.Add(1)
				time.Sleep(2 * time.Millisecond)
			}
		})
	}
	l.stop = func() {
		over.Store(true)
		writers.Wait()
	}
	e.await("the load has begun", func() bool { return l.writes.Load() > counters })
	return &l
}

func (l *load) add(m *member) {
	members := append(slices.Clone(*l.members.Load()), m)
	l.members.Store(&members)
}

func (l *load) raise(e *env, key []byte, from int) error {
	for ; e.ctx.Err() == nil; time.Sleep(time.Millisecond) {
		for _, m := range *l.members.Load() {
			r, ok := m.Local(key)
			if !ok {
				continue
			}
			ctx := r.Context() // which a planned move must not end during a write
			if e.abrupt {
				ctx = e.ctx
			}
			item, err := r.Get(ctx, key)
			if errors.Is(err, kv.ErrNotFound) {
				item.Value, err = []byte("0"), nil
			}
			if err == nil && string(item.Value) != strconv.Itoa(from) {
				return fmt.Errorf("%s read %s under %q, want %d", m.name, item.Value, key, from)
			}
			if err == nil {
				_, err = r.Put(ctx, key, []byte(strconv.Itoa(from+1)))
			}
			if !errors.Is(err, kv.ErrFenced) {
				return err
			}
		}
	}
	return fmt.Errorf("nobody serves %q", key)
}
