package fsm

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// reshaping gathers the records of a command that moves boundaries.
type reshaping struct {
	batch     *batch
	records   []*record
	lastRange uint64
	// live is how many ranges of users' keys there will be.
	live int
}

func (b *batch) newReshaping() *reshaping {
	return &reshaping{batch: b, lastRange: b.meta.LastRange, live: b.ranges.byStart.Len() - 1}
}

// recut retires neighbouring ranges, and covers their keys with new ones whose
// only inner boundaries are cuts. It returns the first records of those.
func (s *reshaping) recut(inputs []*statepb.Range, cuts ...[]byte) []*record {
	bounds := slices.Concat([][]byte{inputs[0].Start}, cuts, [][]byte{inputs[len(inputs)-1].End})
	bounds = slices.CompactFunc(bounds, bytes.Equal)

	lsn := s.batch.nextLSN()
	births := make([]*record, len(bounds)-1)
	for i := range births {
		s.lastRange++
		r := &statepb.Range{Id: s.lastRange, Start: bounds[i], End: bounds[i+1], CreatedLsn: lsn}
		births[i] = &record{rangeID: r.Id, term: s.batch.term, epoch: lsn, created: r}
	}
	for _, input := range inputs {
		last := recordFor(input)
		last.succession = &kvpb.Succession{Span: convert.SpanPB(spanOf(input)), Successors: bequeath(input, births)}
		s.records = append(s.records, last)
	}
	for _, rec := range births {
		rec.succession = &kvpb.Succession{Span: convert.SpanPB(spanOf(rec.created)), Predecessors: rec.created.Predecessors}
		if rec.created.Guarded {
			rec.lease = &kvpb.LeaseChange{Guarded: true}
		}
	}
	s.records = append(s.records, births...)
	s.live += len(births) - len(inputs)
	return births
}

// bequeath passes a range's guard and size to the new ranges that overlap it,
// and returns their ids. Counting each part's keys here would stall every
// member for as long as the scan took, so parts get even shares as estimates,
// which the leader corrects in the background.
func bequeath(input *statepb.Range, births []*record) (ids []uint64) {
	var heirs []*statepb.Range
	for _, rec := range births {
		if spanOf(rec.created).Overlaps(spanOf(input)) {
			heirs, ids = append(heirs, rec.created), append(ids, rec.rangeID)
		}
	}
	for _, heir := range heirs {
		heir.Predecessors = append(heir.Predecessors, input.Id)
		heir.Guarded = heir.Guarded || input.Guarded
		heir.Keys += input.Keys / int64(len(heirs))
		heir.Bytes += input.Bytes / int64(len(heirs))
		heir.Estimated = heir.Estimated || input.Estimated || (len(heirs) > 1 && input.Keys > 0)
	}
	return ids
}

func (s *reshaping) apply() error {
	if s.live > kv.MaxRanges {
		return backend.Exceeded("number of ranges", kv.MaxRanges)
	}
	s.batch.apply(s.records)
	return nil
}

func (b *batch) split(cmd *kvpb.Split) error {
	keys := slices.SortedFunc(slices.Values(cmd.GetKeys()), bytes.Compare)
	shape := b.newReshaping()
	for len(keys) > 0 {
		r := b.ranges.holding(keys[0])
		n, _ := slices.BinarySearchFunc(keys, r.End, bytes.Compare)
		if !bytes.Equal(keys[n-1], r.Start) {
			if err := unleased(r); err != nil {
				return err
			}
			shape.recut([]*statepb.Range{r}, keys[:n]...)
		}
		keys = keys[n:]
	}
	return shape.apply()
}

func (b *batch) merge(cmd *kvpb.Merge) error {
	right := b.ranges.holding(cmd.GetKey())
	if !bytes.Equal(right.Start, cmd.GetKey()) {
		return fmt.Errorf("%w: there is no boundary at %.64q, which lies inside range %d %v",
			kv.ErrInvalid, cmd.GetKey(), right.Id, spanOf(right))
	}
	inputs := []*statepb.Range{b.ranges.before(right), right}
	if err := unleased(inputs...); err != nil {
		return err
	}
	shape := b.newReshaping()
	shape.recut(inputs)
	return shape.apply()
}

// guard changes no holder, so a range that it does not cut keeps its epoch.
func (b *batch) guard(cmd *kvpb.Guard) error {
	span := requestSpan(cmd.GetSpan())
	shape := b.newReshaping()
	for r := range b.ranges.overlapping(span) {
		if r.Guarded == cmd.GetGuarded() {
			continue
		}
		lease := &kvpb.LeaseChange{Holder: r.Holder, HolderName: r.HolderName, Guarded: cmd.GetGuarded()}
		inside := spanOf(r).Intersect(span)
		if inside.Equal(spanOf(r)) {
			rec := recordFor(r)
			rec.lease = lease
			shape.records = append(shape.records, rec)
			continue
		}
		if err := unleased(r); err != nil {
			return err
		}
		for _, rec := range shape.recut([]*statepb.Range{r}, inside.Start, inside.End) {
			if spanOf(rec.created).Equal(inside) {
				rec.lease = lease
			}
		}
	}
	return shape.apply()
}
