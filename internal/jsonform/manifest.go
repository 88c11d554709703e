package jsonform

import (
	"github.com/rangestore/rangestore/kv"
)

// Manifest is the form of a [kv.Manifest].
type Manifest struct {
	StoreID   string     `json:"store_id"`
	Timeline  uint64     `json:"timeline"`
	LSN       uint64     `json:"lsn"`
	RaftIndex uint64     `json:"raft_index"`
	Unapplied uint64     `json:"unapplied"`
	Positions []Position `json:"positions"`
	Ranges    []Range    `json:"ranges"`
}

// ManifestOf returns the form of m.
func ManifestOf(m kv.Manifest) Manifest {
	form := Manifest{
		StoreID: m.StoreID, Timeline: m.Timeline, LSN: m.LSN, RaftIndex: m.RaftIndex, Unapplied: m.Unapplied,
		Positions: []Position{}, Ranges: []Range{},
	}
	for _, r := range m.Ranges {
		form.Positions, form.Ranges = append(form.Positions, Position(r.Position)), append(form.Ranges, RangeOf(r))
	}
	return form
}
