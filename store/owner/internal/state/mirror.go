package state

import (
	"context"
	"maps"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

// Mirror follows a group's state, or a part of it. It is safe for concurrent use.
type Mirror struct {
	follower *rangefollow.Follower
	keys     Keys
	root     int // the length of what all keys begin with
	// staged is the state that an image is filling. Only Run touches it.
	staged *State

	mu      sync.RWMutex
	state   *State
	watches map[*Watch]struct{}
}

// NewMirror returns a mirror of span, which is [Keys.All] or lies within it.
func NewMirror(c *client.Client, k Keys, span kv.Span, log hclog.Logger) (*Mirror, error) {
	if err := reserved.CheckName(string(k)); err != nil {
		return nil, err
	}
	follower, err := rangefollow.NewFollower(reserved.Source(c), span, rangefollow.Options{Name: "group " + string(k), Staged: true, Logger: log})
	if err != nil {
		return nil, err
	}
	return &Mirror{follower: follower, root: len(k.All().Start), keys: k, state: newState(), watches: map[*Watch]struct{}{}}, nil
}

// Run follows until ctx ends, or for a reason that [rangefollow.Follower.Run]
// names, or until it meets a record that it cannot read.
func (m *Mirror) Run(ctx context.Context) error {
	return m.follower.Run(reserved.Allow(ctx), rangefollow.SinkFunc(m.apply))
}

// WaitFor waits until the mirror holds everything through lsn.
func (m *Mirror) WaitFor(ctx context.Context, lsn uint64) error { return m.follower.WaitFor(ctx, lsn) }

// WaitCurrent waits until the mirror holds all that was written before the call.
func (m *Mirror) WaitCurrent(ctx context.Context) error { return m.follower.WaitCurrent(ctx) }

// Read calls f, which must not wait, change the state or keep it.
func (m *Mirror) Read(f func(*State)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	f(m.state)
}

// Await calls done as [Mirror.Read] does, once the mirror is filled and after
// each change, and reports whether it held before ctx ended.
func (m *Mirror) Await(ctx context.Context, done func(*State) bool) (held bool) {
	w := m.Watch()
	defer w.Close()
	for !held && w.Signal.Wait(ctx) {
		w.Read(func(s *State, _ Changes) { held = done(s) })
	}
	return held
}

// Changes says where to look in a [State].
type Changes struct {
	// All says that anything may have changed.
	All bool
	// Starts holds the starts of the spans whose slots or marks have changed.
	Starts  map[string]struct{}
	Members bool
}

func (c *Changes) touch(start string) {
	if c.Starts == nil {
		c.Starts = map[string]struct{}{}
	}
	c.Starts[start] = struct{}{}
}

// Watch gathers a mirror's changes for one goroutine.
type Watch struct {
	// Signal is raised when the mirror is found filled, and after every change.
	Signal  wake.Signal
	mirror  *Mirror
	changes Changes // under mirror.mu
}

// Watch returns a watch whose first changes are All.
func (m *Mirror) Watch() *Watch {
	w := &Watch{Signal: wake.New(), mirror: m, changes: Changes{All: true}}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watches[w] = struct{}{}
	if m.state.LSN != 0 {
		w.Signal.Raise()
	}
	return w
}

// Read is [Mirror.Read] with the changes since the last call, which f may keep.
func (w *Watch) Read(f func(*State, Changes)) {
	w.mirror.Read(func(s *State) {
		changes := w.changes
		w.changes = Changes{}
		f(s, changes)
	})
}

// Close stops gathering.
func (w *Watch) Close() {
	w.mirror.mu.Lock()
	defer w.mirror.mu.Unlock()
	delete(w.mirror.watches, w)
}

func (m *Mirror) apply(events []rangefollow.Event) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	var changes Changes
	changed := false
	for _, event := range events {
		if err := m.step(event, &changes); err != nil {
			return err
		}
		changed = changed || (event.Kind == rangefollow.KindTxn && !event.Partial) || changes.All
	}
	if !changed {
		return nil
	}
	for w := range m.watches {
		w.changes.All = w.changes.All || changes.All
		w.changes.Members = w.changes.Members || changes.Members
		if w.changes.Starts == nil {
			w.changes.Starts = map[string]struct{}{}
		}
		maps.Copy(w.changes.Starts, changes.Starts)
		w.Signal.Raise()
	}
	return nil
}

func (m *Mirror) step(event rangefollow.Event, changes *Changes) error {
	switch event.Kind {
	case rangefollow.KindReset:
		m.staged = m.state.without(event.Spans, m.keys)
	case rangefollow.KindAbort:
		m.staged = nil
		return nil
	}
	s := m.state
	if m.staged != nil {
		s = m.staged
	}
	for _, item := range event.Items {
		if err := s.apply(string(item.Key[m.root:]), kv.Change{Item: item}, changes); err != nil {
			return err
		}
	}
	for _, record := range event.Records {
		if record.Lease != nil && record.Lease.Holder == 0 {
			s.Vacated = record.LSN
		}
		for _, change := range record.Changes {
			if err := s.apply(string(change.Key[m.root:]), change, changes); err != nil {
				return err
			}
		}
	}
	if event.Partial {
		return nil
	}
	if m.staged != nil || s.LSN == 0 {
		m.state, m.staged, s.Vacated, changes.All = s, nil, event.LSN, true
	}
	s.LSN = event.LSN
	return nil
}
