package fsm

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// batch is the state while commands change it, up to the next commit. Memory
// changes at once; descriptors, which many commands touch, are written once at
// the end. Like a read, a write that fails leaves its error in reader.
type batch struct {
	*state
	reader *reader // sees the batch's writes
	stored *reader // does not
	// The entry that is being applied has this term and size.
	term      uint64
	entrySize int
	// watched says that there are followers to keep recent records for.
	watched bool
	// refusals is the machine's, and is set wherever commands run.
	refusals *refusals

	// size counts what commands wrote. It decides where an entry is cut, so it
	// must not depend on anything that differs between members.
	size int64

	editedRanges   map[uint64]edit
	editedSessions map[uint64]struct{}
	renewals       []Renewal

	key, value []byte // scratch
}

func newBatch(s *state, db *pebble.DB) *batch {
	s.writes.reset(db)
	s.heads.age()
	return &batch{
		state: s, reader: &reader{source: s.writes.indexed, writes: &s.writes}, stored: &reader{source: db},
		editedRanges: map[uint64]edit{}, editedSessions: map[uint64]struct{}{},
	}
}

// genesis writes a new store: LSN 1, with one range of users' keys and one of
// reserved keys. It is the same on every member, so it needs no log entry.
func (b *batch) genesis() error {
	b.meta.Version, b.meta.Timeline, b.meta.Lsn = formatVersion, 1, 1
	for _, span := range []kv.Span{{End: []byte(kv.Reserved)}, {Start: []byte(kv.Reserved)}} {
		b.meta.LastRange++
		b.addRange(&statepb.Range{Id: b.meta.LastRange, Start: span.Start, End: span.End, Lsn: 1, Epoch: 1, CreatedLsn: 1})
	}
	return b.commit()
}

func (b *batch) set(key, value []byte) {
	b.writes.add(key, value, false)
	b.reader.stale = true
}

func (b *batch) delete(key []byte) {
	b.writes.add(key, nil, true)
	b.reader.stale = true
}

func (b *batch) deleteSpan(span kv.Span) {
	b.reader.fail(b.writes.index())
	b.reader.fail(b.writes.indexed.DeleteRange(span.Start, span.End, nil))
	b.reader.stale = true
}

func (b *batch) store(key []byte, message proto.Message) {
	var err error
	b.value, err = proto.MarshalOptions{}.MarshalAppend(b.value[:0], message)
	b.reader.fail(err)
	b.set(key, b.value)
}

func (b *batch) editSession(id uint64) *statepb.Session {
	b.editedSessions[id] = struct{}{}
	return b.sessions[id]
}

// changedSpans returns the spans of the live ranges that were edited.
func (b *batch) changedSpans() []kv.Span {
	spans := make([]kv.Span, 0, len(b.editedRanges))
	for id := range b.editedRanges {
		if r := b.ranges.get(id); r != nil && !retired(r) {
			spans = append(spans, spanOf(r))
		}
	}
	return spans
}

func (b *batch) commit() error {
	b.storeRanges()
	for id := range b.editedSessions {
		if session := b.sessions[id]; session != nil {
			b.store(stateKey(spaceSessions, id), session)
		} else {
			b.delete(stateKey(spaceSessions, id))
		}
	}
	b.memory.write(b)
	b.store(stateKey(spaceMeta), b.meta)

	b.reader.fail(b.stored.close())
	err := b.reader.close()
	if err == nil {
		err = b.writes.commit()
	}
	return errors.Join(err, b.writes.close())
}
