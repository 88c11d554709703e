package rangefollow

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// refusal is why a follower ended a stream. Another member may do better.
type refusal string

func refuse(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

func (r refusal) Error() string { return "the follower refused " + string(r) }
func (r refusal) Unwrap() error { return kv.ErrUnavailable }

// ledger is what a follower remembers from one stream to the next.
type ledger struct {
	spans spanset.Set
	opts  Options

	// cursor and gates describe the last whole state that the consumer was
	// given. Partial events move neither.
	cursor Cursor
	gates  gates
	// timeline is the newest that any member has shown. The cursor joins it
	// with the image that it then needs.
	timeline uint64
	// torn, if not zero, is the LSN of a reset that the consumer has acted on
	// and whose mark has not come. It needs an image that is no older.
	torn uint64
	// fromNow holds until the consumer has been given a starting point.
	fromNow bool
	// reserved lets the span be of reserved keys.
	reserved bool
}

func newLedger(span kv.Span, opts Options) *ledger {
	l := &ledger{
		opts: opts, cursor: opts.From, gates: gates{}, timeline: opts.From.Timeline,
		fromNow: opts.FromNow && opts.From == Cursor{},
	}
	for _, span := range append([]kv.Span{span}, opts.MoreSpans...) {
		l.spans = append(l.spans, convert.Span(convert.SpanPB(span)).Clip())
	}
	for _, p := range opts.Positions {
		l.gates[p.RangeID] = p
	}
	return l
}

// resume returns the cursor that describes what the consumer holds now.
func (l *ledger) resume() Cursor {
	if l.torn != 0 {
		return Cursor{StoreID: l.cursor.StoreID, Timeline: l.timeline}
	}
	return l.cursor
}

// needsImage reports whether nothing that the consumer holds can be built on.
func (l *ledger) needsImage() bool {
	return !l.fromNow && (l.resume().LSN == 0 || l.cursor.Timeline != l.timeline)
}

func (l *ledger) request() *kvpb.FollowRequest {
	from := l.resume()
	cursor := &kvpb.Cursor{StoreId: from.StoreID, Timeline: from.Timeline, Lsn: from.LSN}
	if from.LSN != 0 {
		for _, id := range slices.Sorted(maps.Keys(l.gates)) {
			cursor.Positions = append(cursor.Positions, convert.PositionPB(kv.Position(l.gates[id])))
		}
	}
	return &kvpb.FollowRequest{
		Span: convert.SpanPB(l.spans[0]), MoreSpans: convert.Each(l.spans[1:], convert.SpanPB), Cursor: cursor,
		FromNow: l.fromNow, Previous: l.opts.Previous, Name: l.opts.Name, Reserved: l.reserved,
	}
}

// meet checks who serves a stream.
func (l *ledger) meet(hello *kvpb.Hello) error {
	id, timeline := hello.GetStoreId(), hello.GetTimeline()
	switch {
	case id == "" || timeline == 0:
		return refuse("a hello without a store id or a timeline")
	case l.cursor.StoreID != "" && l.cursor.StoreID != id:
		return fmt.Errorf("%w: the copy is of store %s, and member %q serves store %s",
			kv.ErrWrongStore, l.cursor.StoreID, hello.GetMember(), id)
	case timeline < l.timeline:
		return refuse("timeline %d, which is older than %d", timeline, l.timeline)
	case l.timeline == 0:
		l.cursor.Timeline = timeline
	case timeline > l.timeline && l.opts.StopOnNewTimeline:
		return fmt.Errorf("%w: the store was restored, and timeline %d has replaced %d", kv.ErrWrongStore, timeline, l.timeline)
	case timeline > l.timeline:
		l.opts.Logger.Warn("the store was restored; taking an image of its new timeline", "old", l.timeline, "new", timeline)
		l.torn = min(l.torn, timeline) // LSNs of the old timeline set no floor in the new
	}
	l.cursor.StoreID, l.timeline = id, timeline
	return nil
}

// reach records that the consumer holds the whole span as of lsn.
func (l *ledger) reach(lsn uint64) {
	l.cursor.Timeline, l.cursor.LSN = l.timeline, lsn
	l.torn, l.fromNow = 0, false
}

// gates holds one position for each range that overlaps the followed span, as
// far as the follower has heard of them.
type gates map[uint64]RangeStreamPosition

func (g gates) of(rangeID uint64) RangeStreamPosition {
	if p, known := g[rangeID]; known {
		return p
	}
	return AtOrigin(rangeID)
}

// advance takes the admitted records of one transaction, and returns what that
// did to the positions.
func (g gates) advance(records []kv.Record, followed spanset.Set) (moved []RangeStreamPosition, retired []uint64) {
	for _, record := range records {
		if s := record.Succession; s != nil && (len(s.Successors) > 0 || !followed.Overlaps(s.Span)) {
			delete(g, record.RangeID)
			retired = append(retired, record.RangeID)
			continue
		}
		p := g.of(record.RangeID)
		p.Advance(record)
		g[p.RangeID] = p
		moved = append(moved, p)
	}
	return moved, retired
}

// check refuses positions, claimed by an image or a mark at lsn, that would
// lower a gate or close it to records that are still to come.
func (g gates) check(what string, lsn uint64, claimed []RangeStreamPosition) error {
	for _, p := range claimed {
		held := g.of(p.RangeID)
		if decision := held.Authority().admit(p.Authority()); decision != Apply {
			return refuse("%s at LSN %d: %v: range %d has term %d and epoch %d, and the floors are %d and %d",
				what, lsn, decision, p.RangeID, p.AcceptedTerm, p.AcceptedEpoch, held.AcceptedTerm, held.AcceptedEpoch)
		}
		if p.AppliedLSN < held.AppliedLSN || p.AppliedLSN > lsn {
			return refuse("%s at LSN %d: it puts range %d at LSN %d, and the copy has it at %d",
				what, lsn, p.RangeID, p.AppliedLSN, held.AppliedLSN)
		}
	}
	return nil
}

// set takes checked positions.
func (g gates) set(positions []RangeStreamPosition) {
	for _, p := range positions {
		g[p.RangeID] = p
	}
}

// since returns how g differs from old, by range id.
func (g gates) since(old gates) (moved []RangeStreamPosition, retired []uint64) {
	for _, id := range slices.Sorted(maps.Keys(g)) {
		if was, known := old[id]; !known || was != g[id] {
			moved = append(moved, g[id])
		}
	}
	for _, id := range slices.Sorted(maps.Keys(old)) {
		if _, kept := g[id]; !kept {
			retired = append(retired, id)
		}
	}
	return moved, retired
}
