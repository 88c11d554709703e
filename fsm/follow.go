package fsm

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// recordsPerRead bounds how long an answer holds its iterators while it passes
// over records that lie outside the followed span.
const recordsPerRead = 4096

// Question is what a follower asks of one view.
type Question struct {
	// Spans must be clipped to users' keys, in order, and not overlap.
	Spans []kv.Span
	// Narrow says that only the ranges within Changed can have records after
	// After, as [Watcher.View] tells. The others are then not looked at.
	Narrow  bool
	Changed []kv.Span
	// After is the LSN that the follower has, and at most the view's.
	After uint64
	// First says that this is a stream's first question, and so that Positions
	// is all that the follower knows of the ranges.
	First     bool
	Positions []*kvpb.RangeStreamPosition
	Previous  bool
	// Current and Token are passed on in the mark.
	Current bool
	Token   uint64
}

// answer is one answer to a follower, while it is being sent.
type answer struct {
	Question
	view *View
	gaps gaps
	send func(*kvpb.FollowBatch) error

	events []*kvpb.FollowEvent
	size   int
	// told has the last LSN of each range that the follower is known to have.
	told map[uint64]uint64

	// at, record and changes are the record being sent, and what is left of it.
	at      upcoming
	record  *statepb.Record
	changes []*statepb.Change
	// previousSize adds up the previous values of the LSN being sent, in the
	// order of its records and their changes, which every member shares.
	previousSize int64
}

// Answer sends what brings a follower up to the view's LSN: an image where
// history is gone, then records, then a mark.
func (v *View) Answer(q Question, send func(*kvpb.FollowBatch) error) error {
	a := &answer{Question: q, view: v, send: send, told: make(map[uint64]uint64, len(q.Positions))}
	for _, p := range q.Positions {
		if r := v.ranges.get(p.RangeId); r != nil && p.AppliedLsn > r.Lsn {
			return fmt.Errorf("%w: the follower has range %d at LSN %d, and its last record here is %d",
				kv.ErrWrongStore, r.Id, p.AppliedLsn, r.Lsn)
		}
		a.told[p.RangeId] = p.AppliedLsn
	}
	scope := spanset.Set(q.Spans)
	if q.Narrow {
		scope = scope.Intersect(q.Changed)
	}
	p := v.ranges.plan(scope, q.After)
	a.gaps = p.gaps
	if err := a.sendImage(); err != nil {
		return err
	}
	// A range that is trimmed past the follower lies wholly in the image.
	tails := slices.DeleteFunc(p.moved, func(r *statepb.Range) bool { return q.After == 0 || r.Horizon > q.After })
	if err := a.sendRecords(newTail(tails, q.After, v.recent)); err != nil {
		return err
	}
	a.events = append(a.events, &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Mark{Mark: a.mark(tails)}})
	return a.flush()
}

func (a *answer) flush() error {
	events := a.events
	a.events, a.size = nil, 0
	return a.send(&kvpb.FollowBatch{Events: events})
}

func (a *answer) sendImage() error {
	if len(a.gaps) == 0 {
		return nil
	}
	spans := a.gaps.spans()
	reset := &kvpb.Reset{Lsn: a.view.meta.Lsn, Spans: convert.Each(spans, convert.SpanPB)}
	for r := range a.view.ranges.meeting(a.Spans) {
		reset.Ranges = append(reset.Ranges, describe(r))
	}
	a.events = append(a.events, &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Restart{Restart: reset}})
	for _, span := range reset.Spans {
		err := a.view.Scan(&kvpb.ScanRequest{Span: span}, func(page *kvpb.ScanPage) error {
			if len(page.Items) == 0 {
				return nil
			}
			a.events = append(a.events, &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Image{Image: &kvpb.Image{Items: page.Items}}})
			return a.flush()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *answer) sendRecords(t *tail) error {
	for more := len(t.unread) > 0; more; {
		err := a.view.readBoth(func(index, data *reader) {
			for n := 0; more && n < recordsPerRead && a.size < pageSize; n++ {
				more = a.addRecord(t, index, data)
			}
		})
		if err == nil && more {
			// Even an empty batch tells the follower that this member is at work.
			err = a.flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addRecord adds as much of the next record as fits the page, and reports
// whether there was one.
func (a *answer) addRecord(t *tail, index, data *reader) bool {
	out := new(kvpb.Record)
	if len(a.changes) == 0 {
		lastLSN := a.at.lsn
		if a.at, a.record = t.next(index); a.record == nil {
			return false
		}
		if a.at.lsn != lastLSN {
			a.previousSize = 0
		}
		a.changes = slices.DeleteFunc(a.record.Changes, func(c *statepb.Change) bool {
			_, imaged := a.gaps.holding(c.Key)
			return imaged || !spanset.Set(a.Spans).Contains(c.Key)
		})
		out.Lease, out.Succession = a.record.Lease, a.record.Succession
		if len(a.changes) == 0 && out.Lease == nil && out.Succession == nil {
			return true
		}
	}
	out.RangeId, out.Lsn, out.TimeUnixMicro = a.at.rng.Id, a.at.lsn, a.record.TimeUnixMicro
	out.Term, out.OwnershipEpoch = a.record.Term, a.record.Epoch
	for ; len(a.changes) > 0 && a.size < pageSize; a.changes = a.changes[1:] {
		out.Changes = append(out.Changes, a.readChange(a.changes[0], index, data))
	}
	out.More = len(a.changes) > 0
	a.events = append(a.events, &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Record{Record: out}})
	a.size += recordOverhead
	a.told[out.RangeId] = out.Lsn
	return true
}

func (a *answer) readChange(c *statepb.Change, index, data *reader) *kvpb.Change {
	out := &kvpb.Change{Deleted: c.Deleted, Ordinal: c.Ordinal}
	if c.Deleted {
		out.Item = &kvpb.Item{Key: bytes.Clone(c.Key), ModLsn: a.at.lsn}
	} else if v, kept := a.at.kept.written(c); kept {
		out.Item = v.item(false)
	} else {
		out.Item = data.written(c.Key, a.at.lsn).item(false)
	}
	if a.Previous && c.PreviousLsn != 0 {
		previous := index.replaced(c.Key, c.PreviousLsn)
		a.previousSize += int64(len(previous.value))
		out.PreviousValueOmitted = a.previousSize > kv.MaxPreviousSize
		out.Previous = previous.item(out.PreviousValueOmitted)
		// An omitted value fills the page too. It took as long to read, and the
		// follower leaves a member that is silent.
		a.size += len(previous.value)
	}
	a.size += 2*(len(c.Key)+itemOverhead) + len(out.Item.Value)
	return out
}

// mark ends the answer, with the positions that the follower could not work out
// from it. A reset has given them all.
func (a *answer) mark(moved []*statepb.Range) *kvpb.Mark {
	mark := &kvpb.Mark{Lsn: a.view.meta.Lsn, Current: a.Current, Token: a.Token, TimeUnixMicro: a.view.meta.TimeUnixMicro}
	if len(a.gaps) > 0 {
		return mark
	}
	if a.First {
		moved = slices.Collect(a.view.ranges.meeting(a.Spans))
	}
	for _, r := range moved {
		if !retired(r) && a.told[r.Id] != r.Lsn {
			mark.Positions = append(mark.Positions, describePosition(r))
		}
	}
	return mark
}
