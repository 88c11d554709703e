package fsm

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
)

// Origin is where a new timeline begins.
type Origin struct {
	// StoreID names a store that had not applied its name yet.
	StoreID string
	// Floor is the least base that will do.
	Floor uint64
	// The state stands for a snapshot at this place in the timeline's own Raft
	// log, with this configuration in Raft's encoding.
	RaftIndex, RaftTerm uint64
	Configuration       []byte
}

// BeginTimeline ends every session, and then moves every LSN, term, epoch and id
// up to one base, which names the timeline. So nothing that was handed out before
// is valid or is handed out again, even what this copy never heard of, as long as
// the floor is above it. Keys, their counters, boundaries, guards and tokens stay.
//
// The result is durable. After a crash the timeline has either begun or not, and
// then some sessions may have ended.
func (m *Machine) BeginTimeline(origin Origin) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	for begun := false; !begun; {
		err := m.db.Use(func(db *pebble.DB) error {
			b := newBatch(m.state, db)
			if begun = b.endSessions(); begun {
				b.rebase(origin)
			}
			return b.commit()
		})
		if err != nil {
			m.db.Fail(err) // memory is now ahead of the disk
			return err
		}
	}
	if err := m.publish([]kv.Span{{}}); err != nil {
		return err
	}
	return m.db.Flush()
}

// endSessions ends as many as fit the batch, and reports whether that was all.
func (b *batch) endSessions() bool {
	b.term = b.lastTerm()
	for _, id := range slices.Sorted(maps.Keys(b.sessions)) {
		if b.size >= batchSize {
			return false
		}
		b.endSession(id)
	}
	return true
}

// lastTerm asks the ranges too, since an entry may have been applied in part.
func (s *state) lastTerm() uint64 {
	term := s.meta.TermBase + s.meta.RaftTerm
	for r := range s.ranges.all() {
		term = max(term, r.Term)
	}
	return term
}

// rebase leaves the records of the old timeline behind the horizons, for Sweep.
func (b *batch) rebase(origin Origin) {
	meta := b.meta
	// Terms and ids can be ahead of the LSN if the last base was ahead of the clock.
	base := max(origin.Floor, 1+max(meta.Lsn, b.lastTerm(), meta.LastRange, meta.LastSession, meta.LastClient, meta.LastToken))
	meta.Timeline, meta.Lsn, meta.TermBase = base, base, base
	meta.LastRange, meta.LastSession, meta.LastClient, meta.LastToken = base, base, base, base
	meta.RaftIndex, meta.RaftTerm, meta.Steps = origin.RaftIndex, origin.RaftTerm, 0
	meta.Configuration, meta.ConfigurationIndex, meta.Removals = origin.Configuration, origin.RaftIndex, nil
	if meta.StoreId == "" {
		meta.StoreId = origin.StoreID
	}

	for _, r := range slices.Collect(b.ranges.all()) {
		if r = b.editRange(r.Id); retired(r) {
			b.ranges.byID.Delete(r.Id)
			continue
		}
		r.Lsn, r.Term, r.Epoch, r.Horizon = base, base, base, base
		r.Trimmed, r.Predecessors = r.Written, nil
	}

	b.memory = newMemory()
	for _, space := range []byte{spaceAnswers, spaceClients} {
		b.deleteSpan(spaceSpan(space))
	}
}
