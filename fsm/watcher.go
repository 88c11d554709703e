package fsm

import (
	"sync/atomic"

	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
)

// Watcher tells one follower when to look again, so that followers of quiet
// ranges cost a commit next to nothing.
type Watcher struct {
	machine *Machine
	span    kv.Span
	wanted  atomic.Uint64
	woken   wake.Signal
}

// Watch returns a watcher of the ranges that overlap span.
func (m *Machine) Watch(span kv.Span) *Watcher {
	w := &Watcher{machine: m, span: span, woken: wake.New()}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watchers[w] = struct{}{}
	return w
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
}
