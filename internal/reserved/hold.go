package reserved

import (
	"encoding/json"
	"fmt"

	"github.com/rangestore/rangestore/kv"
)

const holdsVersion = 1

// Hold says that a pipeline has yet to read what happened to a span after an
// LSN. The leader does not trim those records for their age.
type Hold struct {
	Input    string `json:"input"`
	Start    []byte `json:"start"`
	End      []byte `json:"end"`
	StoreID  string `json:"store_id"`
	Timeline uint64 `json:"timeline"`
	LSN      uint64 `json:"lsn"`
}

// Span returns the keys whose history is held.
func (h Hold) Span() kv.Span { return kv.Span{Start: h.Start, End: h.End}.Clip() }

type storedHolds struct {
	Version int    `json:"version"`
	Holds   []Hold `json:"holds"`
}

// LagFollower names the follower that lives for as long as it takes to measure
// how far a hold is behind.
const LagFollower = "pipeline lag"

// HoldsKey returns where a pipeline keeps its holds. It is part of the
// pipeline's state, and so is fenced and removed with the rest.
func HoldsKey(pipeline string) []byte { return append(Span(Pipeline, pipeline).Start, "holds"...) }

// EncodeHolds returns the value of a [HoldsKey].
func EncodeHolds(holds []Hold) []byte {
	data, _ := json.Marshal(storedHolds{holdsVersion, holds}) // strings and numbers cannot fail
	return data
}

// DecodeHolds undoes [EncodeHolds].
func DecodeHolds(data []byte) ([]Hold, error) {
	var stored storedHolds
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Version > holdsVersion:
		return nil, fmt.Errorf("%w: a pipeline's holds have format %d, and this build reads %d", kv.ErrVersion, stored.Version, holdsVersion)
	case err != nil:
		return nil, fmt.Errorf("%w: a pipeline's holds: %w", kv.ErrDamaged, err)
	}
	return stored.Holds, nil
}
