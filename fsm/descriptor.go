package fsm

import "github.com/rangestore/rangestore/internal/statepb"

// edit says how a batch has changed a range's descriptor.
//
// Over many ranges, storing a descriptor for each write would cost as much as the
// write. So a record repeats the little that changing keys does to it. Sweep never
// takes the last record from a descriptor that is behind, since a trim rewrites it.
type edit bool

const (
	advanced  edit = false // only by what its last record says
	rewritten edit = true
)

func (b *batch) addRange(r *statepb.Range) {
	b.ranges.byID.Set(r.Id, r)
	b.ranges.byStart.Set(string(r.Start), r.Id)
	b.editedRanges[r.Id] = rewritten
}

// editRange returns a descriptor that may be changed in any way.
func (b *batch) editRange(id uint64) *statepb.Range {
	r := b.ownRange(id)
	b.editedRanges[id] = rewritten
	return r
}

// ownRange returns a descriptor that no view shares.
func (b *batch) ownRange(id uint64) *statepb.Range {
	r := b.ranges.get(id)
	if _, edited := b.editedRanges[id]; !edited {
		r = copyRange(r)
		b.ranges.byID.Set(id, r)
		b.editedRanges[id] = advanced
	}
	return r
}

// copyRange shares r's slices, which are replaced and never written to.
func copyRange(r *statepb.Range) *statepb.Range {
	return &statepb.Range{
		Id: r.Id, Start: r.Start, End: r.End, Lsn: r.Lsn, Term: r.Term, Epoch: r.Epoch,
		CreatedLsn: r.CreatedLsn, Horizon: r.Horizon, Holder: r.Holder, HolderName: r.HolderName, Guarded: r.Guarded,
		Keys: r.Keys, Bytes: r.Bytes, Estimated: r.Estimated, Records: r.Records, Written: r.Written, Trimmed: r.Trimmed,
		Predecessors: r.Predecessors, Successors: r.Successors,
	}
}

func (b *batch) storeRanges() {
	for id, edit := range b.editedRanges {
		if edit == advanced {
			continue
		}
		if r := b.ranges.get(id); r != nil {
			b.store(stateKey(spaceRanges, id), r)
		} else {
			b.delete(stateKey(spaceRanges, id))
		}
	}
}

// readRanges reads the descriptors of a state that is at an LSN.
func readRanges(r *reader, lsn uint64) table {
	ranges := newTable()
	for _, data := range r.entries(spaceSpan(spaceRanges)) {
		if rng := new(statepb.Range); r.decode(data, rng) {
			ranges.add(rng)
		}
	}
	for rng := range ranges.all() {
		if last := r.lastRecord(rng.Id, lsn); last > rng.Lsn {
			record := r.record()
			rng.Lsn, rng.Records, rng.Written, rng.Keys, rng.Bytes = last, record.Records, record.Written, record.Keys, record.Bytes
		}
	}
	return ranges
}
