package fsm

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"sync"

	"github.com/rangestore/rangestore/internal/statepb"
)

const (
	// recentSize bounds the records in memory. The oldest make room.
	recentSize = 8 << 20
	// recentOverhead is about what a change costs there beyond its key and value.
	recentOverhead = 400
)

// recent keeps the latest records that change keys, so that a follower which is
// nearly current is answered without a read. A record never changes, so it serves
// all views of one state, and any may be missing.
type recent struct {
	mu      sync.RWMutex
	byRange map[uint64][]*recentRecord // each in LSN order
	byAge   []*recentRecord
	size    int
}

type recentRecord struct {
	rangeID uint64
	// The range has no record between previous and lsn.
	previous, lsn uint64
	stored        *statepb.Record
	changes       []*change // in the order of their ordinals
	size          int
}

func newRecent() *recent { return &recent{byRange: map[uint64][]*recentRecord{}} }

func (c *recent) add(rec *recentRecord) {
	for _, change := range rec.changes {
		rec.size += len(change.key) + len(change.value) + recentOverhead
	}
	if len(rec.changes) == 0 || rec.size > recentSize/8 {
		return
	}
	rec.changes = slices.Clone(rec.changes) // or it would keep its transaction's other changes too
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byRange[rec.rangeID], c.byAge = append(c.byRange[rec.rangeID], rec), append(c.byAge, rec)
	for c.size += rec.size; c.size > recentSize; {
		oldest := c.byAge[0]
		c.byAge, c.size = dropFirst(c.byAge), c.size-oldest.size
		if rest := dropFirst(c.byRange[oldest.rangeID]); len(rest) > 0 {
			c.byRange[oldest.rangeID] = rest
		} else {
			delete(c.byRange, oldest.rangeID)
		}
	}
}

func dropFirst(records []*recentRecord) []*recentRecord {
	records[0] = nil
	return records[1:]
}

// next returns a range's first record after an LSN, or nil if that is not here.
// A nil *recent has nothing.
func (c *recent) next(rangeID, after uint64) *recentRecord {
	if c == nil {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	records := c.byRange[rangeID]
	i := sort.Search(len(records), func(i int) bool { return records[i].lsn > after })
	if i == len(records) || records[i].previous > after {
		return nil
	}
	return records[i]
}

// record returns a copy whose list of changes is the caller's.
func (rec *recentRecord) record() *statepb.Record {
	s := rec.stored
	return &statepb.Record{Term: s.Term, Epoch: s.Epoch, TimeUnixMicro: s.TimeUnixMicro, Changes: slices.Clone(s.Changes)}
}

// written returns the version that one of the record's changes put, if rec is not nil.
func (rec *recentRecord) written(c *statepb.Change) (version, bool) {
	if rec == nil {
		return version{}, false
	}
	i, found := slices.BinarySearchFunc(rec.changes, c.Ordinal, func(c *change, ordinal uint32) int { return cmp.Compare(c.ordinal, ordinal) })
	if !found || !bytes.Equal(rec.changes[i].key, c.Key) {
		return version{}, false
	}
	return rec.changes[i].version, true
}
