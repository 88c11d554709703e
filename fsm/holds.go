package fsm

import (
	"bytes"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/statepb"
)

// holds are where pipelines stand in this store's spans. They are ordinary keys
// of the pipelines' state, and bear only on which trims the leader proposes.
type holds []reserved.Hold

// readHolds passes over those that it cannot decode: trimming must go on, and
// their pipelines lose nothing that an image does not restore.
func readHolds(r *reader, storeID string) (all holds) {
	for v := range r.scan(reserved.Named(reserved.Pipeline, ""), latest) {
		if !v.exists() || !bytes.Equal(v.key, reserved.HoldsKey(reserved.NameOf(reserved.Pipeline, v.key))) {
			continue
		}
		decoded, _ := reserved.DecodeHolds(v.value)
		for _, hold := range decoded {
			if hold.StoreID == storeID {
				all = append(all, hold)
			}
		}
	}
	return all
}

// limit lowers a horizon to the range's last record that every pipeline has
// read, or to 0.
func (h holds) limit(r *reader, rng *statepb.Range, horizon uint64) uint64 {
	read := horizon
	for _, hold := range h {
		if hold.LSN < read && hold.Span().Overlaps(spanOf(rng)) {
			read = hold.LSN
		}
	}
	if read == horizon {
		return horizon
	}
	return r.lastRecord(rng.Id, read)
}
