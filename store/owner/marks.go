package owner

import (
	"context"
	"sync"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// marks writes one session's keys. Nobody waits for it: what gathers during one
// transaction makes the next.
type marks struct {
	client  *client.Client
	keys    state.Keys
	session kv.SessionID
	work    wake.Signal

	mu sync.Mutex
	// queue has at most one operation for a key, whose index is in queued.
	queue  []kv.Op
	queued map[string]int
	// standing holds the keys that will exist once the queue is written.
	standing map[string]bool
}

func newMarks(c *client.Client, keys state.Keys, session kv.SessionID) *marks {
	return &marks{client: c, keys: keys, session: session, work: wake.New(), queued: map[string]int{}, standing: map[string]bool{}}
}

// put sets a mark, and withdraws those of other kinds that it replaces.
func (m *marks) put(mark state.Mark, replaces ...state.Kind) {
	mark.Session = m.session
	m.write(append(m.deletes(mark.Span, replaces), m.keys.PutMark(mark))...)
}

// withdraw costs no write for a mark that is not set.
func (m *marks) withdraw(span kv.Span, kinds ...state.Kind) { m.write(m.deletes(span, kinds)...) }

func (m *marks) deletes(span kv.Span, kinds []state.Kind) (ops []kv.Op) {
	for _, kind := range kinds {
		ops = append(ops, m.keys.DeleteMark(state.Mark{Kind: kind, Session: m.session, Span: span}))
	}
	return ops
}

func (m *marks) write(ops ...kv.Op) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, op := range ops {
		key := string(op.Key)
		switch {
		case op.Kind == kv.OpPut:
			m.standing[key] = true
		case m.standing[key]:
			delete(m.standing, key)
		default:
			continue
		}
		if at, ok := m.queued[key]; ok {
			m.queue[at] = op
		} else {
			m.queued[key], m.queue = len(m.queue), append(m.queue, op)
		}
		m.work.Raise()
	}
}

// run writes until ctx ends or a write fails. After that, only the end of the
// session makes the store's keys known again.
func (m *marks) run(ctx context.Context) error {
	for m.work.Wait(ctx) {
		if err := m.flush(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *marks) flush(ctx context.Context) error {
	m.mu.Lock()
	ops := m.queue
	m.queue, m.queued = nil, map[string]int{}
	m.mu.Unlock()
	for _, batch := range state.Batches(ops) {
		if _, err := m.client.Txn(reserved.Allow(ctx), kv.Txn{Then: batch}); err != nil {
			return err
		}
	}
	return nil
}
