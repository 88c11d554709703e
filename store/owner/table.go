package owner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// Holder is the instance that serves a range.
type Holder struct {
	// Span is the range's keys. Its bytes are shared, and must not be changed.
	Span kv.Span
	// Name and Address are from the instance's [Options].
	Name, Address string
	Fence         kv.Fence
}

func holderOf(m state.Mark) Holder {
	return Holder{Span: m.Span, Name: m.Name, Address: m.Address, Fence: m.Fence}
}

// Table tells which instance of a group serves a key, from a local copy that
// follows the store. It is safe for concurrent use.
//
// An answer is a hint: the range may have moved a moment ago, a crashed instance
// is listed until its session expires, and while the store cannot be reached the
// table stays as it was. If the instance turns a call away, ask again.
type Table struct {
	client *client.Client
	keys   state.Keys
	mirror *state.Mirror
	// span is the group's, as it was last read.
	span atomic.Pointer[kv.Span]

	// life ends when the table stops following, and its cause says why.
	life    context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu      sync.Mutex
	changed chan struct{}
}

// OpenTable starts to follow a group, which need not exist yet. It does not wait
// for the store; [Table.Ready] does. A read token is enough.
func OpenTable(c *client.Client, group string) (*Table, error) {
	keys := state.Keys(group)
	mirror, err := state.NewMirror(c, keys, keys.Marks(state.Serving), hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	t := &Table{client: c, keys: keys, mirror: mirror, changed: make(chan struct{})}
	t.life, t.stop = context.WithCancelCause(context.Background())
	t.running.Go(func() { t.stop(mirror.Run(t.life)) })
	t.running.Go(t.announce)
	return t, nil
}

func (t *Table) announce() {
	watch := t.mirror.Watch()
	defer watch.Close()
	for alive := true; alive; {
		alive = watch.Signal.Wait(t.life)
		watch.Read(func(*state.State, state.Changes) {}) // or they would pile up
		t.mu.Lock()
		close(t.changed)
		if alive {
			t.changed = make(chan struct{})
		}
		t.mu.Unlock()
	}
}

// Close stops following. From then on the table shows no holder.
func (t *Table) Close() error {
	t.stop(fmt.Errorf("the table of group %q is %w", t.keys, kv.ErrClosed))
	t.running.Wait()
	return nil
}

// Err returns nil while the table follows the store, and then why it stopped for
// good: it or its client was closed, say, or its token was revoked.
func (t *Table) Err() error { return context.Cause(t.life) }

// Changed returns a channel that is closed at the next change, or once the table
// has stopped. Take it before looking at the table, so as to miss nothing.
func (t *Table) Changed() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.changed
}

// Ready waits until the table has been filled.
func (t *Table) Ready(ctx context.Context) error {
	return t.await(ctx, fmt.Sprintf("the table of group %q is not filled", t.keys), func() (filled bool) {
		t.read(func(s *state.State) { filled = s.LSN != 0 })
		return filled
	})
}

// Owner returns the holder of key, or false if the table shows none. It never waits.
func (t *Table) Owner(key []byte) (holder Holder, ok bool) {
	t.read(func(s *state.State) {
		if mark, found := s.Server(key); found {
			holder, ok = holderOf(mark), true
		}
	})
	return holder, ok
}

// Wait is [Table.Owner], but waits while key has no holder. It fails with
// [kv.ErrUnavailable] if ctx ends, and with [kv.ErrInvalid] if the group exists
// and key is outside its span.
func (t *Table) Wait(ctx context.Context, key []byte) (Holder, error) {
	holder, ok := t.Owner(key)
	if ok {
		return holder, nil
	}
	if err := t.checkKey(ctx, key); err != nil {
		return Holder{}, err
	}
	err := t.await(ctx, fmt.Sprintf("no instance of group %q serves %.128q", t.keys, key), func() bool {
		holder, ok = t.Owner(key)
		return ok
	})
	return holder, err
}

// All returns the holders of the ranges that are served, in key order.
func (t *Table) All() (holders []Holder) {
	t.read(func(s *state.State) { holders = convert.Each(s.Servers(), holderOf) })
	return holders
}

// checkKey asks the store before it refuses a key, since a group can be removed
// and defined anew.
func (t *Table) checkKey(ctx context.Context, key []byte) error {
	if span := t.span.Load(); t.Err() != nil || span != nil && span.Contains(key) {
		return t.Err()
	}
	definition, err := state.Lookup(ctx, t.client, t.keys)
	if errors.Is(err, kv.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	t.span.Store(&definition.Span)
	if !definition.Span.Contains(key) {
		return fmt.Errorf("%w: key %.128q is outside the span %v of group %q", kv.ErrInvalid, key, definition.Span, t.keys)
	}
	return nil
}

func (t *Table) read(f func(*state.State)) {
	if t.life.Err() == nil {
		t.mirror.Read(f)
	}
}

func (t *Table) await(ctx context.Context, otherwise string, done func() bool) error {
	for t.Err() == nil {
		changed := t.Changed()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return unavailable(ctx, otherwise)
		}
	}
	return t.Err()
}
