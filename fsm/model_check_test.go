package fsm

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func wantEqual[M proto.Message](t testing.TB, what string, got, want []M) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b M) bool { return proto.Equal(a, b) }) {
		t.Fatalf("%s:\n got %.3000s\nwant %.3000s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// allowEstimates copies into want what the model leaves open.
func allowEstimates(got, want []*kvpb.Range) []*kvpb.Range {
	for i := range min(len(got), len(want)) {
		want[i].HistoryBytes = got[i].HistoryBytes
		if got[i].Estimated {
			want[i].Keys, want[i].Bytes, want[i].Estimated = got[i].Keys, got[i].Bytes, true
		}
	}
	return want
}

func (s *simulation) wantResponse(req *kvpb.Request, got, want *kvpb.Response) {
	s.t.Helper()
	want = proto.CloneOf(want)
	allowEstimates(got.Ranges, want.Ranges)
	if want.Error != nil {
		want.Error.Message = got.GetError().GetMessage()
	}
	if !proto.Equal(got, want) {
		wantEqual(s.t, fmt.Sprintf("response to %.3000s", fmt.Sprint(req)), []*kvpb.Response{got}, []*kvpb.Response{want})
	}
}

// checkReads compares a member that has applied the whole log with the model.
func (s *simulation) checkReads(m *member) {
	if got := m.Meta().Lsn; got != s.model.lsn {
		s.t.Fatalf("the store is at LSN %d, want %d", got, s.model.lsn)
	}
	s.checkLists(m)
	for range 2 {
		s.checkRead(m)
		s.checkScan(m)
		s.checkFollow(m)
	}
	s.checkProgress(m)
	s.checkWatcher(m)
}

func (s *simulation) checkLists(m *member) {
	list := pick(s.dice, &kvpb.ListRanges{}, &kvpb.ListRanges{}, &kvpb.ListRanges{Span: s.span()}, &kvpb.ListRanges{Holder: s.session()})
	req, want := &kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}}, &kvpb.Response{Lsn: s.model.lsn}
	for _, r := range s.model.live(convert.Span(list.Span)) {
		if list.Holder == 0 || list.Holder == r.holder {
			want.Ranges = append(want.Ranges, s.model.describe(r))
		}
	}
	s.wantResponse(req, m.do(req), want)

	after := pick(s.dice, 0, s.session())
	req, want = &kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: &kvpb.ListSessions{After: after}}}, &kvpb.Response{Lsn: s.model.lsn}
	var renewals []Renewal
	for i, session := range s.model.sessions {
		if id := uint64(i) + 1; !session.ended {
			renewals = append(renewals, Renewal{id, session.renewals, time.Duration(session.TtlMs) * time.Millisecond})
			if id > after {
				want.Sessions = append(want.Sessions, s.model.describeSession(id))
			}
		}
	}
	s.wantResponse(req, m.do(req), want)

	v := m.View()
	defer v.Close()
	if got, err := v.Renewals(); err != nil || !slices.Equal(got, renewals) {
		s.t.Fatalf("renewals: got %v, %v, want %v", got, err, renewals)
	}
}

func somePoint(span kv.Span, holds func(point string) bool) bool {
	return slices.ContainsFunc(points(), func(point string) bool { return span.Contains([]byte(point)) && holds(point) })
}

func (s *simulation) trimmed(lsn uint64, spans ...kv.Span) bool {
	return slices.ContainsFunc(spans, func(span kv.Span) bool {
		return somePoint(span, func(point string) bool { return s.model.lost(point, lsn) })
	})
}

func (s *simulation) checkRead(m *member) {
	at := s.lsn()
	req, want := readReq(at), &kvpb.Response{Lsn: at}
	req.GetRead().Txn = s.txn(1, kvpb.Op_KIND_GET, kvpb.Op_KIND_GET, kvpb.Op_KIND_SCAN)
	t := s.model.begin(at)
	want.Txn, _ = t.run(req.GetRead().Txn)
	switch {
	case s.oneIn(20):
		req.GetRead().At, want = s.model.lsn+1, backend.Failure(kv.ErrFutureLSN)
	case s.trimmed(at, t.read...):
		want = backend.Failure(kv.ErrTrimmed)
	case at == s.model.lsn && s.oneIn(2):
		req.GetRead().At = 0
	}
	s.wantResponse(req, m.do(req), want)
}

func (s *simulation) checkScan(m *member) {
	req := &kvpb.ScanRequest{Span: pick(s.dice, nil, s.span()), At: s.lsn(), KeysOnly: s.oneIn(4), Limit: pick[uint64](s.dice, 0, 0, 1, 5)}
	span := convert.Span(req.Span).Clip()
	var got []*kvpb.Item
	v := m.View()
	defer v.Close()
	err := v.Scan(req, func(page *kvpb.ScanPage) error {
		if got = append(got, page.Items...); page.Lsn != req.At {
			return fmt.Errorf("a page is at LSN %d", page.Lsn)
		}
		return nil
	})
	if s.trimmed(req.At, span) {
		if !errors.Is(err, kv.ErrTrimmed) || got != nil {
			s.t.Fatalf("scan %v: got %d items and %v, want %v", req, len(got), err, kv.ErrTrimmed)
		}
		return
	}
	check(s.t, err)
	want := s.model.past[req.At].in(span)
	if req.Limit != 0 {
		want = want[:min(len(want), int(req.Limit))]
	}
	if req.KeysOnly {
		want = convert.Each(want, withoutValue)
	}
	wantEqual(s.t, fmt.Sprint("scan ", req), got, want)
}

// heard is an answer taken apart, with its continued records joined.
type heard struct {
	reset   *kvpb.Reset
	image   []*kvpb.Item
	records []*kvpb.Record
	mark    *kvpb.Mark
}

func hear(t testing.TB, events []*kvpb.FollowEvent) (h heard) {
	t.Helper()
	continued := false
	for i, event := range events {
		switch rec := event.GetRecord(); {
		case continued && rec != nil:
			last := h.records[len(h.records)-1]
			if rec.RangeId != last.RangeId || rec.Lsn != last.Lsn {
				t.Fatalf("record %d of range %d is continued by another", last.Lsn, last.RangeId)
			}
			last.Changes, continued = append(last.Changes, rec.Changes...), rec.More
		case rec != nil:
			h.records, continued, rec.More = append(h.records, rec), rec.More, false
		case event.GetRestart() != nil && i == 0:
			h.reset = event.GetRestart()
		case event.GetImage() != nil && h.reset != nil && h.records == nil:
			h.image = append(h.image, event.GetImage().Items...)
		case event.GetMark() != nil && i == len(events)-1 && !continued:
			h.mark = event.GetMark()
		default:
			t.Fatalf("event %d of %d is out of place: %.300s", i, len(events), fmt.Sprint(event))
		}
	}
	return h
}

func positionAfter(rec *kvpb.Record) *kvpb.RangeStreamPosition {
	return &kvpb.RangeStreamPosition{RangeId: rec.RangeId, AppliedLsn: rec.Lsn, AcceptedTerm: rec.Term, AcceptedEpoch: rec.OwnershipEpoch}
}

// followed picks the spans of a follower.
func (s *simulation) followed() []kv.Span {
	spans := spanset.Of(convert.Span(pick(s.dice, nil, s.span(), s.span())).Clip())
	for s.oneIn(2) {
		if hole := convert.Span(s.span()); hole.Overlaps(hole) && !spanset.Of(hole).Covers(spans...) {
			spans = spans.Subtract(spanset.Of(hole))
		}
	}
	return spans
}

func follows(q Question, key []byte) bool {
	return slices.ContainsFunc(q.Spans, func(span kv.Span) bool { return span.Contains(key) })
}

func (s *simulation) liveIn(spans []kv.Span) []*modelRange {
	return slices.DeleteFunc(s.model.live(kv.Span{}), func(r *modelRange) bool { return !slices.ContainsFunc(spans, r.span.Overlaps) })
}

// checkWatcher wants an answer to be the same if it looks only where a watcher says.
func (s *simulation) checkWatcher(m *member) {
	if s.watcher == nil || s.watcher.machine != m.Machine || s.oneIn(10) {
		s.watched = Question{Spans: s.followed(), After: s.model.lsn}
		s.watcher = m.Watch(s.watched.Spans...)
	}
	if s.oneIn(2) {
		return
	}
	view, changed := s.watcher.View()
	view.Close()
	narrow := s.watched
	narrow.Narrow, narrow.Changed = true, changed
	wantEqual(s.t, fmt.Sprintf("the answer to %+v", narrow), m.follow(narrow), m.follow(s.watched))
	s.watched.After = s.model.lsn
}

func (s *simulation) checkFollow(m *member) {
	q := Question{Spans: s.followed(), After: s.lsn(), First: s.oneIn(2), Previous: s.oneIn(2)}
	if s.oneIn(20) {
		q.After, q.First = 0, true
	}
	known := map[uint64]*kvpb.RangeStreamPosition{1: {RangeId: 1, AppliedLsn: 1, AcceptedEpoch: 1}}
	for _, rec := range s.model.records {
		if rec.Lsn <= q.After {
			known[rec.RangeId] = positionAfter(rec)
		}
	}
	for _, r := range s.model.ranges {
		if q.First && (q.After == 0 || known[r.id] == nil || !slices.ContainsFunc(q.Spans, r.span.Overlaps) || s.oneIn(3)) {
			delete(known, r.id)
		} else if q.First {
			q.Positions = append(q.Positions, known[r.id])
		}
	}
	what := fmt.Sprintf("following %v after LSN %d", q.Spans, q.After)
	h := hear(s.t, m.follow(q))
	if h.mark.GetLsn() != s.model.lsn {
		s.t.Fatalf("%s: the mark is %v, want LSN %d", what, h.mark, s.model.lsn)
	}
	imaged := func(key string) bool {
		return follows(q, []byte(key)) && (q.After == 0 || s.model.lost(key, q.After))
	}
	s.checkImage(what, q, h, imaged)
	s.checkRecords(what, q, h.records, imaged)

	for _, rec := range h.records {
		known[rec.RangeId] = positionAfter(rec)
	}
	for _, p := range append(convert.Each(h.reset.GetRanges(), (*kvpb.Range).GetPosition), h.mark.Positions...) {
		known[p.RangeId] = p
	}
	for _, r := range s.liveIn(q.Spans) {
		if !proto.Equal(known[r.id], r.position()) {
			s.t.Fatalf("%s: the follower ends at %v, want %v", what, known[r.id], r.position())
		}
	}
}

func (s *simulation) checkImage(what string, q Question, h heard, imaged func(string) bool) {
	var spans []*kvpb.Span
	var image []*kvpb.Item
	all := append(points(), kv.Reserved)
	for i, point := range points() {
		if !imaged(point) {
			continue
		}
		if i == 0 || !imaged(all[i-1]) {
			spans = append(spans, spanPB(point, ""))
		}
		spans[len(spans)-1].End = []byte(all[i+1])
		image = append(image, s.model.keys().in(kv.Only([]byte(point)))...)
	}
	wantEqual(s.t, what+": reset spans", h.reset.GetSpans(), spans)
	wantEqual(s.t, what+": image", h.image, image)
	if h.reset == nil {
		return
	}
	if len(spans) == 0 || h.reset.Lsn != s.model.lsn {
		s.t.Fatalf("%s: at LSN %d, the reset is %v", what, s.model.lsn, h.reset)
	}
	ranges := convert.Each(s.liveIn(q.Spans), s.model.describe)
	wantEqual(s.t, what+": reset ranges", h.reset.Ranges, allowEstimates(h.reset.Ranges, ranges))
}

// checkRecords wants every record that the image does not make needless. Those
// of a range that lies wholly in the image may be left out.
func (s *simulation) checkRecords(what string, q Question, got []*kvpb.Record, imaged func(string) bool) {
	var want []*kvpb.Record
	for _, rec := range s.model.records {
		span := s.model.ranges[rec.RangeId-1].span
		if rec.Lsn <= q.After || !slices.ContainsFunc(q.Spans, span.Overlaps) {
			continue
		}
		sent := len(got) > len(want) && got[len(want)].RangeId == rec.RangeId && got[len(want)].Lsn == rec.Lsn
		if !sent && !somePoint(span, func(point string) bool { return follows(q, []byte(point)) && !imaged(point) }) {
			continue
		}
		clipped := &kvpb.Record{
			RangeId: rec.RangeId, Lsn: rec.Lsn, Term: rec.Term, OwnershipEpoch: rec.OwnershipEpoch,
			TimeUnixMicro: rec.TimeUnixMicro, Lease: rec.Lease, Succession: rec.Succession,
		}
		for _, c := range rec.Changes {
			if !follows(q, c.Item.Key) || imaged(string(c.Item.Key)) {
				continue
			}
			if !q.Previous {
				c = &kvpb.Change{Item: c.Item, Deleted: c.Deleted, Ordinal: c.Ordinal}
			}
			clipped.Changes = append(clipped.Changes, c)
		}
		if clipped.Changes != nil || rec.Lease != nil || rec.Succession != nil {
			want = append(want, clipped)
		}
	}
	for len(got) > 0 && len(want) > 0 && proto.Equal(got[0], want[0]) {
		got, want = got[1:], want[1:]
	}
	wantEqual(s.t, what+": records from the first that differs", got, want)
}

func (s *simulation) checkProgress(m *member) {
	applied, span := s.lsn(), convert.Span(s.span()).Clip()
	var want []*kvpb.RangeProgress
	for _, r := range s.model.live(span) {
		p := &kvpb.RangeProgress{RangeId: r.id, StreamedLsn: r.lsn, PrimaryLsn: r.lsn}
		held := r.span.Intersect(span)
		p.NeedsImage = applied == 0 || slices.ContainsFunc(points(), func(key string) bool {
			return held.Contains([]byte(key)) && s.model.lost(key, applied)
		})
		if !p.NeedsImage {
			p.AppliedLsn = 1
		}
		// A range that has lost its last record is gone, and hides its ancestors.
		line := map[uint64]bool{r.id: true}
		for _, old := range slices.Backward(s.model.ranges) {
			if old.horizon < old.lsn && old.span.Overlaps(held) && slices.ContainsFunc(old.successors, func(id uint64) bool { return line[id] }) {
				line[old.id] = true
			}
		}
		for _, rec := range s.model.records {
			switch {
			case !line[rec.RangeId]:
			case rec.Lsn <= applied && !p.NeedsImage:
				p.AppliedLsn = rec.Lsn
			case rec.Lsn > max(applied, s.model.ranges[rec.RangeId-1].horizon):
				p.RecordsBehind++
				p.BehindMicro = max(p.BehindMicro, s.model.now-rec.TimeUnixMicro)
			}
		}
		want = append(want, p)
	}
	v := m.View()
	defer v.Close()
	got, err := v.Progress([]kv.Span{span}, applied, s.model.lsn, time.UnixMicro(s.model.now))
	check(s.t, err)
	wantEqual(s.t, fmt.Sprintf("progress in %v at LSN %d", span, applied), got, want)
}
