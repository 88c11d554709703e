package fsm

import (
	"bytes"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// frozen is the state as one commit left it, shared by that commit's views.
type frozen struct {
	meta     *statepb.Meta
	ranges   table
	tokens   *access.Table
	hot      *hotCache
	recent   *recent
	snapshot *pebbledb.Snapshot
	refs     atomic.Int64
	replaced chan struct{} // closed when there is a later commit
}

func (f *frozen) release() {
	if f.refs.Add(-1) == 0 {
		f.snapshot.Close()
	}
}

// View is the whole state as of one commit. Taking one copies nothing, but an
// open view keeps old data on disk. Methods that take a callback hold no memory
// of Pebble's while it runs, so it may block.
type View struct {
	*frozen
	closed atomic.Bool
}

// View returns the state as of the last commit.
func (m *Machine) View() *View {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.view()
}

// view needs m.mu.
func (m *Machine) view() *View {
	m.current.refs.Add(1)
	return &View{frozen: m.current}
}

// Meta returns the store's own state. It must not be changed.
func (v *View) Meta() *statepb.Meta { return v.meta }

// Close releases the view. It may be called twice, and while the view is in
// use, which may then fail with [kv.ErrClosed].
func (v *View) Close() {
	if !v.closed.Swap(true) {
		v.release()
	}
}

func (v *View) read(f func(*reader)) error {
	return v.snapshot.Use(func(source pebble.Reader) error {
		r := &reader{source: source}
		f(r)
		return r.close()
	})
}

// readBoth gives f a reader for the record index and one for the keys, since
// one reader would seek back and forth between them.
func (v *View) readBoth(f func(index, data *reader)) error {
	return v.read(func(index *reader) {
		data := &reader{source: index.source}
		f(index, data)
		index.fail(data.close())
	})
}

// publish makes the state visible, and wakes those who watch one of the spans
// that have changed. Those must not overlap each other.
func (m *Machine) publish(changed []kv.Span) error {
	snapshot, err := m.db.Snapshot()
	if err != nil {
		return err
	}
	next := &frozen{
		meta: proto.CloneOf(m.state.meta), ranges: m.state.ranges.copy(), tokens: m.state.tokens,
		hot: m.state.hot, recent: m.state.recent, snapshot: snapshot, replaced: make(chan struct{}),
	}
	next.refs.Store(1)
	slices.SortFunc(changed, func(a, b kv.Span) int { return bytes.Compare(a.Start, b.Start) })

	m.mu.Lock()
	previous := m.current
	m.current = next
	for w := range m.watchers {
		w.note(next.meta.Lsn, changed)
	}
	m.mu.Unlock()

	if previous != nil {
		close(previous.replaced)
		if previous.tokens != next.tokens {
			previous.tokens.Retire()
		}
		previous.release()
	}
	return nil
}
