package fsm

import (
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// batchSize is how much an entry may write before it commits what it has, so
// that many large commands in one entry do not gather in memory.
const batchSize = 8 << 20

// EncodeEntry returns the data of a Raft entry for [Machine.Apply].
func EncodeEntry(entry *statepb.Entry) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend([]byte{formatVersion}, entry)
}

func decodeEntry(index uint64, data []byte) (*statepb.Entry, error) {
	if len(data) == 0 {
		return nil, fmt.Errorf("%w: log entry %d is empty", kv.ErrDamaged, index)
	}
	if data[0] != formatVersion {
		return nil, fmt.Errorf("%w: log entry %d has format version %d, and this build knows up to %d",
			kv.ErrVersion, index, data[0], formatVersion)
	}
	entry := new(statepb.Entry)
	if err := proto.Unmarshal(data[1:], entry); err != nil {
		return nil, fmt.Errorf("%w: log entry %d does not decode: %w", kv.ErrDamaged, index, err)
	}
	return entry, nil
}

// Outcome is what applying one entry did.
type Outcome struct {
	// Responses answer the entry's requests, in order. Those applied before a
	// restart are left out.
	Responses []*kvpb.Response
	// Renewals lists the sessions that were opened, renewed or ended, in order.
	Renewals []Renewal
	// Trimmed says that there is work for [Machine.Sweep].
	Trimmed bool
}

// Renewal is the latest sign of life of a session.
type Renewal struct {
	Session uint64
	// Count is what an expiry must name to end the session.
	Count uint64
	// TTL is zero if the session has ended.
	TTL time.Duration
}

// Apply runs a committed entry, unless it has been applied before. A request
// that is refused gets a response like any other. An error means that the
// machine has failed, and that nothing more may be applied to it.
func (m *Machine) Apply(index, term uint64, data []byte) (outcome Outcome, err error) {
	entry, err := decodeEntry(index, data)
	if err != nil {
		return Outcome{}, err
	}
	outcome.Responses = make([]*kvpb.Response, 0, len(entry.Requests))
	outcome.Trimmed = len(entry.Trims) > 0

	// A step is a command, or the entry's upkeep as a whole, which comes first.
	expiries := uint64(len(entry.Expiries))
	steps := 1 + expiries + uint64(len(entry.Requests))
	err = m.run(index, term, steps, func(b *batch, step uint64) {
		b.entrySize = len(data)
		switch {
		case step == 0:
			if entry.Marker != 0 {
				m.pins.add(entry.Marker, m.View())
			}
			b.prefetch(entry.Requests)
			b.upkeep(entry)
		case step <= expiries:
			b.expire(entry.Expiries[step-1])
		default:
			outcome.Responses = append(outcome.Responses, b.answer(entry.Requests[step-1-expiries]))
		}
		outcome.Renewals, b.renewals = append(outcome.Renewals, b.renewals...), nil
	})
	return outcome, err
}

// ApplyConfiguration records a committed configuration in Raft's own encoding.
func (m *Machine) ApplyConfiguration(index, term uint64, configuration []byte) error {
	return m.run(index, term, 1, func(b *batch, _ uint64) {
		b.meta.Configuration, b.meta.ConfigurationIndex = configuration, index
	})
}

// run does the steps of an entry that are not done yet, and commits between
// them whenever the batch is full.
func (m *Machine) run(index, term, steps uint64, do func(b *batch, step uint64)) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	for meta := m.state.meta; meta.RaftIndex < index; {
		var changed []kv.Span
		err := m.db.Use(func(db *pebble.DB) error {
			b := newBatch(m.state, db)
			b.term, b.watched, b.refusals = meta.TermBase+term, m.watched.Load(), &m.refusals
			for ; meta.Steps < steps && b.size < batchSize && b.reader.err == nil; meta.Steps++ {
				do(b, meta.Steps)
			}
			if meta.Steps >= steps {
				meta.RaftIndex, meta.RaftTerm, meta.Steps = index, term, 0
			}
			changed = b.changedSpans()
			return b.commit()
		})
		if err == nil {
			err = m.publish(changed)
		}
		if err != nil {
			m.db.Fail(err) // memory is now ahead of the disk
			return fmt.Errorf("apply log entry %d: %w", index, err)
		}
	}
	return nil
}

func (b *batch) upkeep(entry *statepb.Entry) {
	b.meta.TimeUnixMicro = max(b.meta.TimeUnixMicro, entry.TimeUnixMicro)
	if b.meta.StoreId == "" {
		b.meta.StoreId = entry.StoreId
	}
	b.noteRemoval(entry.Removal)
	b.expireReceipts(entry.TimeUnixMicro)
	for _, trim := range entry.Trims {
		b.trim(trim)
	}
	for _, recount := range entry.Recounts {
		b.recount(recount)
	}
}
