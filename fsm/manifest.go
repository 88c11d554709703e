package fsm

import (
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/kv"
)

// ReadManifest describes the state in dir, which must not be open, and changes nothing.
func ReadManifest(_ hidden.Key, dir string) (kv.Manifest, error) {
	db, err := pebbledb.Open(pebbledb.Options{Dir: dir, Comparer: newComparer(), ReadOnly: true})
	if err != nil {
		return kv.Manifest{}, err
	}
	s := newState()
	err = db.Use(func(db *pebble.DB) error {
		r := &reader{source: db}
		s.read(r)
		return r.close()
	})
	return s.manifest(), errors.Join(err, db.Close())
}

func (s *state) manifest() kv.Manifest {
	m := kv.Manifest{StoreID: s.meta.StoreId, Timeline: s.meta.Timeline, LSN: s.meta.Lsn, RaftIndex: s.meta.RaftIndex}
	if s.ranges.byStart.Len() > 0 {
		for r := range s.ranges.overlapping(kv.Span{}.Clip()) {
			m.Ranges = append(m.Ranges, convert.Range(describe(r)))
		}
	}
	return m
}
