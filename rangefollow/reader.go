package rangefollow

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// reader turns the messages of one stream into events. It does no I/O. It
// believes nothing that it can check, and moves the ledger only with an event
// that it returns.
type reader struct {
	ledger *ledger
	// began is before the request was sent. Tokens count microseconds from it,
	// and issued is the last that was made.
	began  time.Time
	issued atomic.Uint64

	greeted bool
	member  string
	// current is set once a current mark has been read.
	current bool

	// txn holds the admitted records of an LSN that is not yet known to be
	// complete, and inTxn their ranges. more says that the last is a fragment.
	txn   []kv.Record
	inTxn map[uint64]bool
	more  bool
	// refill is set between a reset and its mark.
	refill *refill

	events []Event
}

// refill is an answer with an image in it, as far as it has come.
type refill struct {
	lsn uint64
	// spans are those that images may still hold keys of, and lastKey is the
	// last key that one did.
	spans   []kv.Span
	lastKey []byte
	// The answer's records lie between the cursor and lsn, so they pass a copy
	// of the old gates. reached is the LSN of the last.
	gates   gates
	reached uint64
	// ranges replace the follower's positions at the mark.
	ranges []RangeStreamPosition
}

// read returns the events that batch completes. After an error they are those
// from before the fault, and the reader is good only for abandon.
func (r *reader) read(batch *kvpb.FollowBatch) ([]Event, error) {
	r.events = make([]Event, 0, len(batch.GetEvents()))
	for _, message := range batch.GetEvents() {
		if err := r.readOne(message); err != nil {
			return r.events, err
		}
	}
	return r.events, nil
}

// abandon returns what the consumer must be told now that the stream has ended.
func (r *reader) abandon() []Event {
	if r.refill == nil || !r.ledger.opts.Staged {
		return nil
	}
	return []Event{{Kind: KindAbort, LSN: r.refill.lsn, Cursor: r.ledger.resume()}}
}

func (r *reader) readOne(message *kvpb.FollowEvent) error {
	switch isHello := message.GetHello() != nil; {
	case isHello == r.greeted:
		return refuse("a stream that does not begin with exactly one hello")
	case r.more && message.GetRecord() == nil:
		return refuse("a record at LSN %d that lacks its last fragment", r.txn[0].LSN)
	case r.greeted && r.refill == nil && message.GetRestart() == nil && r.ledger.needsImage():
		return refuse("an answer without the image that the copy needs")
	}
	switch event := message.GetEvent().(type) {
	case *kvpb.FollowEvent_Hello:
		r.greeted, r.member = true, event.Hello.GetMember()
		return r.ledger.meet(event.Hello)
	case *kvpb.FollowEvent_Restart:
		return r.reset(event.Restart)
	case *kvpb.FollowEvent_Image:
		return r.image(event.Image)
	case *kvpb.FollowEvent_Record:
		return r.record(event.Record)
	case *kvpb.FollowEvent_Mark:
		return r.mark(event.Mark)
	}
	return fmt.Errorf("%w: member %q sent a kind of event that this follower does not know", kv.ErrVersion, r.member)
}

func (r *reader) emit(event Event) {
	event.Partial, event.Cursor = r.refill != nil, r.ledger.resume()
	r.events = append(r.events, event)
}

// standing returns the gates that the next record must pass, and the LSN that
// it must be after.
func (r *reader) standing() (gates, uint64) {
	if r.refill != nil {
		return r.refill.gates, r.refill.reached
	}
	return r.ledger.gates, r.ledger.cursor.LSN
}

func (r *reader) record(message *kvpb.Record) error {
	record := convert.Record(message)
	continues := r.more
	r.more = message.GetMore()
	if !continues && len(r.txn) > 0 && record.LSN > r.txn[0].LSN {
		r.completeTxn()
	}
	for i := range record.Changes {
		if key := record.Changes[i].Key; !r.ledger.spans.Contains(key) {
			return refuse("a record at LSN %d: key %.64q is outside %v", record.LSN, key, r.ledger.spans)
		}
	}
	if continues {
		return join(&r.txn[len(r.txn)-1], record)
	}
	if err := r.admit(record); err != nil {
		return err
	}
	if r.inTxn == nil {
		r.inTxn = map[uint64]bool{}
	}
	r.txn, r.inTxn[record.RangeID] = append(r.txn, record), true
	return nil
}

func (r *reader) admit(record kv.Record) error {
	gates, reached := r.standing()
	gate := gates.of(record.RangeID)
	switch decision := gate.Classify(record); {
	case decision != Apply:
		return refuse("a record at LSN %d: %v: it has term %d and epoch %d, and the position is %s",
			record.LSN, decision, record.Term, record.OwnershipEpoch, gate.EncodeJSON())
	case record.LSN <= reached, len(r.txn) > 0 && record.LSN < r.txn[0].LSN:
		return refuse("a record at LSN %d, which the stream has passed", record.LSN)
	case r.inTxn[record.RangeID]:
		return refuse("a second record of range %d at LSN %d", record.RangeID, record.LSN)
	case r.refill != nil && record.LSN > r.refill.lsn:
		return refuse("a record at LSN %d in an answer that ends at %d", record.LSN, r.refill.lsn)
	}
	return nil
}

func join(record *kv.Record, fragment kv.Record) error {
	if fragment.RangeID != record.RangeID || fragment.LSN != record.LSN ||
		fragment.Term != record.Term || fragment.OwnershipEpoch != record.OwnershipEpoch {
		return refuse("a record at LSN %d that goes on with a fragment of another", record.LSN)
	}
	record.Changes = append(record.Changes, fragment.Changes...)
	record.Lease = cmp.Or(record.Lease, fragment.Lease)
	record.Succession = cmp.Or(record.Succession, fragment.Succession)
	return nil
}

func (r *reader) completeTxn() {
	event := Event{Kind: KindTxn, LSN: r.txn[0].LSN, Records: r.txn}
	// Not clear, which costs as much as the widest transaction so far.
	for i := range r.txn {
		delete(r.inTxn, r.txn[i].RangeID)
	}
	r.txn = nil
	if r.refill != nil {
		r.refill.gates.advance(event.Records, r.ledger.spans)
		r.refill.reached = event.LSN
	} else {
		event.Moved, event.Retired = r.ledger.gates.advance(event.Records, r.ledger.spans)
		r.ledger.reach(event.LSN)
	}
	r.emit(event)
}

func (r *reader) mark(mark *kvpb.Mark) error {
	lsn := mark.GetLsn()
	if len(r.txn) > 0 {
		if lsn < r.txn[0].LSN {
			return refuse("a mark at LSN %d after a record at %d", lsn, r.txn[0].LSN)
		}
		r.completeTxn()
	}
	gates, reached := r.standing()
	if lsn < max(reached, 1) {
		return refuse("a mark at LSN %d, and the copy is at %d", lsn, reached)
	}
	event := Event{Kind: KindMark, LSN: lsn, Current: mark.GetCurrent(), Moved: convert.Each(mark.GetPositions(), position)}
	if mark.GetToken() > r.issued.Load() {
		return refuse("a mark at LSN %d that echoes a token which was never sent", lsn)
	}
	if micro := mark.GetTimeUnixMicro(); micro != 0 {
		event.Clock = time.UnixMicro(micro)
	}
	if event.Current {
		event.CurrentAt = r.began.Add(time.Duration(mark.GetToken()) * time.Microsecond)
	}
	if err := gates.check("a mark", lsn, event.Moved); err != nil {
		return err
	}
	if r.refill == nil {
		gates.set(event.Moved)
	} else if err := r.completeRefill(&event); err != nil {
		return err
	}
	r.ledger.reach(lsn)
	r.current = r.current || event.Current
	r.emit(event)
	return nil
}

func (r *reader) reset(reset *kvpb.Reset) error {
	l := r.ledger
	if r.refill != nil || len(r.txn) > 0 {
		return refuse("a reset in the middle of an answer")
	}
	next := &refill{lsn: reset.GetLsn(), gates: gates{}}
	if l.cursor.Timeline == l.timeline {
		next.gates, next.reached = maps.Clone(l.gates), l.cursor.LSN
	}
	if floor := max(next.reached, l.torn, 1); next.lsn < floor {
		return refuse("an image at LSN %d, and the copy has reached %d", next.lsn, floor)
	}
	ranges := slices.DeleteFunc(convert.Each(reset.GetRanges(), convert.Range), func(rng kv.Range) bool { return !l.spans.Overlaps(rng.Span) })
	for _, rng := range ranges {
		next.ranges = append(next.ranges, RangeStreamPosition(rng.Position))
	}
	spans, err := r.clip(reset.GetSpans())
	if err := cmp.Or(err, next.gates.check("an image", next.lsn, next.ranges)); err != nil {
		return err
	}
	next.spans, r.refill, l.fromNow = spans, next, false
	if !l.opts.Staged {
		l.torn = next.lsn
	}
	r.emit(Event{Kind: KindReset, LSN: next.lsn, Spans: next.spans, Ranges: ranges})
	return nil
}

// clip returns the followed part of the spans of a reset. They must be in order,
// and leave no gap if the consumer has nothing to build on.
func (r *reader) clip(spans []*kvpb.Span) (clipped spanset.Set, err error) {
	followed := r.ledger.spans
	var edge []byte
	for _, span := range convert.Each(spans, convert.Span) {
		within := followed.Intersect(spanset.Set{span})
		if len(within) == 0 || bytes.Compare(within[0].Start, edge) < 0 {
			return nil, refuse("a reset of %v, which is out of order or outside %v", span, followed)
		}
		clipped, edge = append(clipped, within...), within.Hull().End
	}
	if r.ledger.needsImage() && !clipped.Covers(followed...) {
		return nil, refuse("an image of only a part of %v, and the copy needs all of it", followed)
	}
	return clipped, nil
}

func (r *reader) image(image *kvpb.Image) error {
	fill := r.refill
	if fill == nil {
		return refuse("an image without a reset")
	}
	items := convert.Each(image.GetItems(), convert.Item)
	for i := range items {
		key := items[i].Key
		for len(fill.spans) > 0 && !fill.spans[0].Contains(key) {
			fill.spans = fill.spans[1:]
		}
		if len(fill.spans) == 0 || bytes.Compare(key, fill.lastKey) <= 0 {
			return refuse("an image whose key %.64q is out of order, or was not reset", key)
		}
		fill.lastKey = key
	}
	r.emit(Event{Kind: KindImage, LSN: fill.lsn, Items: items})
	return nil
}

// completeRefill replaces the positions with those of the reset, and notes the
// difference in the mark that ends its answer.
func (r *reader) completeRefill(mark *Event) error {
	fill := r.refill
	if mark.LSN != fill.lsn {
		return refuse("a mark at LSN %d for an image at %d", mark.LSN, fill.lsn)
	}
	// The answer's own records may have raised the floors since the reset.
	if err := fill.gates.check("an image", fill.lsn, fill.ranges); err != nil {
		return err
	}
	replaced := make(gates, len(fill.ranges))
	replaced.set(fill.ranges)
	mark.Moved, mark.Retired = replaced.since(r.ledger.gates)
	r.ledger.gates, r.refill = replaced, nil
	return nil
}

func position(p *kvpb.RangeStreamPosition) RangeStreamPosition {
	return RangeStreamPosition(convert.Position(p))
}
