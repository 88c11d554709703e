package access

import (
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// A range may reach beyond a token's prefix, and then its bounds are other
// people's keys, its sizes count their data, and its holder is one of them. The
// token learns only what following and waiting for a lease need: the range's
// position, and the id of the session that holds it.

// clip returns the part of a span within the prefix, or an empty span at its end.
func (p *Principal) clip(pb *kvpb.Span) *kvpb.Span {
	if span := convert.Span(pb); span.Overlaps(p.span) {
		return convert.SpanPB(span.Intersect(p.span))
	}
	return convert.SpanPB(kv.Span{Start: p.span.End, End: p.span.End})
}

func (p *Principal) redactRange(r *kvpb.Range) *kvpb.Range {
	if p.Covers(convert.Span(r.Span)) {
		return r
	}
	return &kvpb.Range{Span: p.clip(r.Span), Position: r.Position, Horizon: r.Horizon, Holder: r.Holder, Guarded: r.Guarded, Estimated: true}
}

func (c *Caller) redactEvent(event *kvpb.FollowEvent) *kvpb.FollowEvent {
	if event.GetRestart() == nil && event.GetRecord().GetLease() == nil && event.GetRecord().GetSuccession() == nil {
		return event
	}
	event = proto.CloneOf(event)
	if reset := event.GetRestart(); reset != nil {
		reset.Ranges = convert.Each(reset.Ranges, c.principal.redactRange)
		return event
	}
	record := event.GetRecord()
	if span, known := c.node.RangeSpan(record.RangeId); known && c.principal.Covers(span) {
		return event
	}
	if record.Lease != nil {
		record.Lease.HolderName = ""
	}
	if record.Succession != nil {
		record.Succession.Span = c.principal.clip(record.Succession.Span)
	}
	return event
}

// isForeign picks the positions to drop from a cursor, where they would make the
// member say how far somebody else's range has come. A follower loses nothing by
// it: a range that is not listed is taken to be applied through the cursor's LSN.
func (c *Caller) isForeign(position *kvpb.RangeStreamPosition) bool {
	span, known := c.node.RangeSpan(position.GetRangeId())
	return !known || !span.Overlaps(c.principal.span)
}
