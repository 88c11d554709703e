package fsm

import (
	"context"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// Range deletions slow every reader until they are compacted away, so fewer
// records than this are deleted one by one.
const minRangeDeletion = 256

// Sweep deletes the records behind every horizon, and the versions that they
// replaced. No read can reach those any more, so it changes no replicated state,
// and may run beside Apply or be cut short at any point. One may run at a time.
func (m *Machine) Sweep(ctx context.Context) error {
	v := m.View()
	defer v.Close()
	for from := stateKey(spaceRecords); from != nil; {
		if err := ctx.Err(); err != nil {
			return err
		}
		s := sweeper{ranges: v.ranges, deletes: new(pebble.Batch)}
		err := v.readBoth(func(index, data *reader) {
			s.index, s.data = index, data
			from = s.collect(from)
		})
		if err == nil {
			err = m.db.Use(func(db *pebble.DB) error { return db.Apply(s.deletes, pebble.NoSync) })
		}
		if err != nil {
			return err
		}
	}
	// On an idle store the published snapshot would keep it all on disk.
	m.writing.Lock()
	defer m.writing.Unlock()
	return m.publish(nil)
}

// sweeper gathers one batch of deletions.
type sweeper struct {
	ranges      table
	index, data *reader
	deletes     *pebble.Batch
	key         []byte
}

// collect goes through the record index from a key until the batch is full, and
// returns where to go on, or nil at the end.
func (s *sweeper) collect(from []byte) []byte {
	for s.deletes.Count() < keysPerRead {
		var id uint64
		for key := range s.index.entries(kv.Span{Start: from, End: spaceSpan(spaceRecords).End}) {
			id = keyNumber(key, 0)
			break
		}
		if id == 0 {
			return nil
		}
		behind := kv.Span{Start: from, End: stateKey(spaceRecords, id+1)} // all, if the range is gone
		if r := s.ranges.get(id); r != nil {
			behind.End = stateKey(spaceRecords, id, r.Horizon+1)
		}
		if from = s.collectRecords(id, behind); from == nil {
			from = stateKey(spaceRecords, id+1)
		}
	}
	return from
}

func (s *sweeper) collectRecords(id uint64, behind kv.Span) (next []byte) {
	var lsns []uint64
	for key, data := range s.index.entries(behind) {
		lsn, record := keyNumber(key, 1), new(statepb.Record)
		if int(s.deletes.Count())+len(lsns) >= keysPerRead || !s.index.decode(data, record) {
			next = stateKey(spaceRecords, id, lsn)
			break
		}
		lsns = append(lsns, lsn)
		for _, c := range record.Changes {
			s.collectVersions(c, lsn)
		}
	}
	if len(lsns) >= minRangeDeletion {
		s.index.fail(s.deletes.DeleteRange(stateKey(spaceRecords, id), stateKey(spaceRecords, id, lsns[len(lsns)-1]+1), nil))
		return next
	}
	for _, lsn := range lsns {
		s.index.fail(s.deletes.Delete(stateKey(spaceRecords, id, lsn), nil))
	}
	return next
}

func (s *sweeper) collectVersions(c *statepb.Change, lsn uint64) {
	switch {
	case c.Deleted:
		// A less trimmed ancestor may have left versions beneath the replaced
		// one. They must go with the tombstone, or the key would come back.
		for key := range s.data.entries(kv.Span{Start: appendVersionKey(nil, c.Key, lsn), End: appendVersionKey(nil, c.Key, 0)}) {
			s.data.fail(s.deletes.Delete(key, nil))
		}
	case c.PreviousLsn != 0:
		s.key = appendVersionKey(s.key[:0], c.Key, c.PreviousLsn)
		s.data.fail(s.deletes.Delete(s.key, nil))
	}
}
