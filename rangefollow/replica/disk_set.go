package replica

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
)

// setSpan is the span of a set's directory. No replica has it, since theirs are
// clipped.
var setSpan = kv.Span{}

// describeSpan names what a directory with this span holds.
func describeSpan(span kv.Span) string {
	if span.Equal(setSpan) {
		return "a set of spans"
	}
	return fmt.Sprintf("the span %v", span)
}

// section returns the storage of the holding with the given prefix.
func (d *disk) section(prefix []byte) *disk { return &disk{dir: d.dir, db: d.db, prefix: prefix} }

// loadHoldings returns a set's holdings, and the sum of their commits.
func (d *disk) loadHoldings(p *pebble.DB) (holdings []*holding, commits uint64, err error) {
	var ids []uint64
	err = walkTag(p, []byte{tagHolding}, func(key, _ []byte) error {
		var id uint64
		_, err := binary.Decode(key, binary.BigEndian, &id)
		if len(ids) == 0 || id != d.lastHolding {
			ids, d.lastHolding = append(ids, id), id
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	var all spanset.Set
	for _, id := range ids {
		section := d.section(numberedKey(tagHolding, id))
		h := &holding{storage: section}
		if h.state, h.positions, err = section.loadRecords(p, &h.spans); err != nil {
			return nil, 0, err
		}
		if len(h.spans) == 0 || all.Meets(h.spans) {
			return nil, 0, errLostCommits
		}
		holdings, commits, all = append(holdings, h), commits+section.commits, all.Union(h.spans)
	}
	return holdings, commits, nil
}

// replace implements depot. The directory's count is the sum over the set and its
// holdings, so the set takes over the commits of those that go.
func (d *disk) replace(old, next []*holding, erase spanset.Set) error {
	changes := &smallChanges{db: d.db}
	commits := d.commits + 1
	var err error
	for _, span := range erase {
		err = errors.Join(err, changes.batch.DeleteRange(itemKey(span.Start), itemKey(span.End), nil))
	}
	for _, h := range old {
		section := h.storage.(*disk)
		commits += section.commits
		// Not a range deletion, of which enough would slow every read.
		err = errors.Join(err, changes.Delete(section.key(tagSpan)), changes.Delete(section.numbered(tagState, section.commits)))
		for _, p := range h.positions {
			err = errors.Join(err, changes.Delete(section.numbered(tagPosition, p.RangeID)))
		}
	}
	for _, h := range next {
		d.lastHolding++
		section := d.section(numberedKey(tagHolding, d.lastHolding))
		h.storage = section
		positions := make(moves, len(h.positions))
		for _, p := range h.positions {
			positions[p.RangeID] = &p
		}
		spans, encodeErr := json.Marshal(h.spans)
		err = errors.Join(err, encodeErr, changes.Set(section.key(tagSpan), spans), section.describe(changes, h.state, positions, 0))
	}
	if err := errors.Join(err, d.describe(changes, state{}, nil, commits)); err != nil {
		return err
	}
	return d.commit(changes, commits)
}
