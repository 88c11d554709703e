package fsm

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/rangestore/rangestore/kv"
)

// A tail finds its values by key, and a key that is often written has versions in
// most tables. So each table and block notes the LSNs of its versions, and a tail
// passes over those of other times without reading them.
const (
	lsnProperty = "rangestore.lsn"
	// windowSize is how many LSNs one iterator serves.
	windowSize = 8192
)

// written returns the version that a record says was put at lsn. It is quick when
// successive calls have rising LSNs, and no other read comes between them.
func (r *reader) written(key []byte, lsn uint64) version {
	window := r.window
	if lsn < window.Lower || lsn >= window.Upper {
		window = sstable.BlockInterval{Lower: lsn, Upper: lsn + windowSize}
	}
	r.openWithin(window)
	return r.expect(r.seekVersion(key, lsn), lsn)
}

// replaced returns the version that a record says it replaced, however old.
func (r *reader) replaced(key []byte, lsn uint64) version { return r.expect(r.get(key, lsn), lsn) }

func (r *reader) expect(v version, lsn uint64) version {
	if v.modLSN != lsn {
		r.fail(fmt.Errorf("%w: key %.64q has lost its version at LSN %d", kv.ErrDamaged, v.key, lsn))
	}
	return v
}

// filtersFor returns what hides the blocks with no version in window, unless that is empty.
func filtersFor(window sstable.BlockInterval) []pebble.BlockPropertyFilter {
	if window.IsEmpty() {
		return nil
	}
	// Pebble appends a filter of its own.
	return append(make([]pebble.BlockPropertyFilter, 0, 2), sstable.NewBlockIntervalFilter(lsnProperty, window.Lower, window.Upper, nil))
}

func newLSNCollector() pebble.BlockPropertyCollector {
	return sstable.NewBlockIntervalCollector(lsnProperty, lsnMapper{}, nil)
}

type lsnMapper struct{}

func (lsnMapper) MapPointKey(key sstable.InternalKey, _ []byte) (sstable.BlockInterval, error) {
	if len(key.UserKey) <= lsnSize || key.UserKey[0] != spaceVersions {
		return sstable.BlockInterval{}, nil
	}
	_, lsn := splitVersionKey(key.UserKey)
	return sstable.BlockInterval{Lower: lsn, Upper: lsn + 1}, nil
}

func (lsnMapper) MapRangeKeys(sstable.Span) (sstable.BlockInterval, error) {
	return sstable.BlockInterval{}, nil
}
