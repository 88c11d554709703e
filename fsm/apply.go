package fsm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// What a record and a change count against the history budget, beyond their
// keys and values.
const (
	recordOverhead = 48
	changeOverhead = 24
)

// record is what a command has decided to do to one range.
type record struct {
	rangeID, term, epoch uint64

	changes    []*change
	lease      *kvpb.LeaseChange
	succession *kvpb.Succession
	// created is the new range that a first record brings into being.
	created *statepb.Range
}

// change takes a key from one head to another.
type change struct {
	version
	before  head
	ordinal uint32
}

// recordFor starts a record under the range's present authority.
func recordFor(r *statepb.Range) *record {
	return &record{rangeID: r.Id, term: r.Term, epoch: r.Epoch}
}

// recordsOf groups changes, which are in key order, by range. It tries the range
// with the likely id first.
func (b *batch) recordsOf(changes []*change, likely uint64) []*record {
	var records []*record
	for len(changes) > 0 {
		r := b.ranges.holdingLikely(likely, changes[0].key)
		n := 1
		for n < len(changes) && spanOf(r).Contains(changes[n].key) {
			n++
		}
		rec := recordFor(r)
		rec.changes, changes = changes[:n], changes[n:]
		slices.SortFunc(rec.changes, func(a, b *change) int { return cmp.Compare(a.ordinal, b.ordinal) })
		records = append(records, rec)
	}
	return records
}

// apply writes one command's records under the next LSN, with every index and
// counter. Retirements must come before the creations that take their place.
func (b *batch) apply(records []*record) {
	if len(records) == 0 {
		return
	}
	b.meta.Lsn++
	for _, rec := range records {
		if rec.created != nil {
			b.meta.LastRange = rec.rangeID
			b.addRange(rec.created)
		}
		r := b.ownRange(rec.rangeID)
		if rec.lease != nil || rec.succession != nil {
			b.editedRanges[r.Id] = rewritten
		}
		b.applyRecord(r, rec)
	}
}

func (b *batch) applyRecord(r *statepb.Range, rec *record) {
	previous, lsn := r.Lsn, b.meta.Lsn
	position, header := positionOf(r), kv.Record{RangeID: rec.rangeID, LSN: lsn, Term: rec.term, OwnershipEpoch: rec.epoch}
	if decision := position.Classify(header); decision != rangefollow.Apply {
		b.reader.fail(fmt.Errorf("a decided record failed the gate (%v): %+v at %+v", decision, header, position))
		return
	}
	position.Advance(header)
	r.Lsn, r.Term, r.Epoch = position.AppliedLSN, position.AcceptedTerm, position.AcceptedEpoch

	stored := &statepb.Record{
		Term: rec.term, Epoch: rec.epoch, TimeUnixMicro: b.meta.TimeUnixMicro,
		Changes: make([]*statepb.Change, len(rec.changes)), Lease: rec.lease, Succession: rec.succession,
	}
	size := int64(recordOverhead)
	for i, c := range rec.changes {
		b.applyChange(r, c)
		stored.Changes[i] = &statepb.Change{Key: c.key, Deleted: !c.exists(), PreviousLsn: c.before.modLSN, Ordinal: c.ordinal}
		// The old value is what trimming frees, and the new what a tail costs.
		size += int64(changeOverhead + 2*len(c.key) + max(c.size, c.before.size))
	}
	if rec.lease != nil {
		b.applyLease(r, rec.lease)
	}
	if r.Successors = rec.succession.GetSuccessors(); retired(r) {
		b.ranges.byStart.Delete(string(r.Start))
	}
	// A first record is free, so that it can be trimmed without being read.
	if rec.created == nil {
		r.Written += size
	}
	r.Records++
	b.size += size
	stored.Records, stored.Written, stored.Keys, stored.Bytes = r.Records, r.Written, r.Keys, r.Bytes
	b.store(stateKey(spaceRecords, r.Id, lsn), stored)
	if b.watched && rec.lease == nil && rec.succession == nil {
		b.recent.add(&recentRecord{rangeID: r.Id, previous: previous, lsn: lsn, stored: stored, changes: rec.changes})
	}
}

func (b *batch) applyChange(r *statepb.Range, c *change) {
	b.key = appendVersionKey(b.key[:0], c.key, b.meta.Lsn)
	b.value = appendVersion(b.value[:0], c.head, c.value)
	b.set(b.key, b.value)
	b.heads.set(c.key, c.head)
	b.hot.noteWrite(c.key, b.meta.Lsn)

	if c.before.exists() {
		r.Keys--
		r.Bytes -= int64(len(c.key) + c.before.size)
	}
	if c.exists() {
		r.Keys++
		r.Bytes += int64(len(c.key) + c.size)
	}
	if c.before.session != c.session {
		b.detachKey(c.before.session, c.key)
		b.attachKey(c.session, c.key)
	}
}

func (b *batch) applyLease(r *statepb.Range, lease *kvpb.LeaseChange) {
	// A new epoch ends the old lease, even one that passes to its own session.
	if r.Epoch == b.meta.Lsn {
		if r.Holder != 0 {
			loser := b.editSession(r.Holder).Info
			loser.Leases--
			loser.LeaseLostLsn = b.meta.Lsn
		}
		if lease.Holder != 0 {
			b.editSession(lease.Holder).Info.Leases++
		}
	}
	r.Holder, r.HolderName, r.Guarded = lease.Holder, lease.HolderName, lease.Guarded
}
