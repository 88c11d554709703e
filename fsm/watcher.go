package fsm

import (
	"sync/atomic"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
)

// maxChanged bounds the spans that a watcher remembers. Past it, a follower's next
// answer looks at all of its ranges.
const maxChanged = 256

// Watcher tells one follower when and where to look again, so that followers of
// quiet ranges cost a commit next to nothing.
type Watcher struct {
	machine *Machine
	spans   spanset.Set
	wanted  atomic.Uint64
	woken   wake.Signal
	// changed has the spans of the watched ranges that have changed since the last
	// view, or more. The machine's mu guards it.
	changed []kv.Span
}

// Watch returns a watcher of the ranges that overlap spans, which must be in
// order and not overlap each other.
func (m *Machine) Watch(spans ...kv.Span) *Watcher {
	w := &Watcher{machine: m, spans: spans, woken: wake.New()}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[w] = struct{}{}
	m.watched.Store(true)
	return w
}

// View returns the state as of the last commit, and spans that cover every watched
// range that has changed since the last call, or else since [Machine.Watch].
func (w *Watcher) View() (*View, []kv.Span) {
	m := w.machine
	m.mu.Lock()
	view, changed := m.view(), w.changed
	w.changed = nil
	m.mu.Unlock()
	return view, spanset.Of(changed...)
}

// note tells the watcher of a commit that changed the ranges with these spans. It
// needs the machine's mu.
func (w *Watcher) note(lsn uint64, changed spanset.Set) {
	if changed = changed.Meeting(w.spans); len(w.changed)+len(changed) > maxChanged {
		w.changed = append(w.changed[:0], kv.Span{})
	} else {
		w.changed = append(w.changed, changed...)
	}
	w.notify(lsn, len(changed) > 0)
}

// Woken receives after one or more commits that concern the watcher.
func (w *Watcher) Woken() <-chan struct{} { return w.woken }

// Want also wakes the watcher, once, when the store has reached lsn. It
// replaces an earlier wish.
func (w *Watcher) Want(lsn uint64) {
	w.wanted.Store(lsn)
	w.notify(w.machine.Meta().Lsn, false)
}

// notify tells the watcher that the store is at lsn.
func (w *Watcher) notify(lsn uint64, changed bool) {
	wanted := w.wanted.Load()
	if reached := wanted != 0 && wanted <= lsn && w.wanted.CompareAndSwap(wanted, 0); reached || changed {
		w.woken.Raise()
	}
}

// Close stops the watcher.
func (w *Watcher) Close() {
	w.machine.mu.Lock()
	defer w.machine.mu.Unlock()
	delete(w.machine.watchers, w)
	w.machine.watched.Store(len(w.machine.watchers) > 0)
}
