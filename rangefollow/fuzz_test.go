package rangefollow

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow/internal/script"
)

func FuzzDecodeJSON(f *testing.F) {
	f.Add(New(1, 20, 3, 1<<63).EncodeJSON())
	f.Add([]byte(`{"range_id":1,"accepted_term":null}`))
	f.Add([]byte(`{"range_id":18446744073709551616,"other":[1e3]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		held := New(9, 9, 9, 9)
		p := held
		if err := p.UnmarshalJSON(text); err != nil {
			if !errors.Is(err, kv.ErrInvalid) || p != held {
				t.Fatalf("%q leaves %v and %v, want no change and ErrInvalid", text, p, err)
			}
		} else if again, err := DecodeJSON(p.EncodeJSON()); err != nil || again != p {
			t.Fatalf("%v comes back as %v, %v", p, again, err)
		}
	})
}

// FuzzBatch gives a follower whatever decodes as a batch. What the consumer is
// told must keep the promises of [Event], whatever the member has sent.
func FuzzBatch(f *testing.F) {
	span := kv.Span{Start: []byte("a"), End: []byte("n")}
	at := script.At
	retiring := script.Record(at(1, 12, 2, 2))
	retiring.GetRecord().Succession = &kvpb.Succession{Successors: []uint64{2, 3}}
	for _, events := range [][]*kvpb.FollowEvent{
		{script.Hello(1), script.Record(at(1, 11, 2, 2), "b=1", "c"), retiring, script.Record(at(2, 12, 2, 2)), script.Current(12)},
		{script.Hello(1), script.Fragment(at(1, 11, 2, 2), "b=1"), script.Record(at(1, 11, 2, 2), "c=2"), script.Mark(13, at(1, 11, 2, 2))},
		{script.Hello(1), script.Record(at(1, 11, 1, 2), "b=stale"), script.Mark(11)},
		{script.Hello(1), script.Reset(20, span, at(1, 20, 3, 3)), script.Image("b=1", "c=2"), script.Record(at(1, 20, 3, 3), "d=3"), script.Mark(20)},
		{script.Hello(2), script.Reset(5, span, at(4, 5, 1, 1)), script.Image("b=1"), script.Mark(5), script.Record(at(4, 6, 1, 1), "b"), script.Mark(6)},
	} {
		data, err := proto.Marshal(&kvpb.FollowBatch{Events: events})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data, true, false)
		f.Add(data, true, true)
		f.Add(data, false, false)
	}
	f.Fuzz(func(t *testing.T, data []byte, resumed, staged bool) {
		batch := new(kvpb.FollowBatch)
		if proto.Unmarshal(data, batch) != nil {
			return
		}
		opts := Options{Staged: staged, Logger: hclog.NewNullLogger()}
		if resumed {
			opts.From, opts.Positions = Cursor{StoreID: "s", Timeline: 1, LSN: 10}, []RangeStreamPosition{New(1, 10, 2, 2)}
		}
		r := &reader{ledger: newLedger(span, opts)}
		told := &consumer{T: t, span: span, whole: opts.From, gates: maps.Clone(r.ledger.gates)}
		events, err := r.read(batch)
		if err != nil && !errors.Is(err, kv.ErrUnavailable) && !errors.Is(err, kv.ErrWrongStore) && !errors.Is(err, kv.ErrVersion) {
			t.Fatalf("unclassified error: %v", err)
		}
		for i := range events {
			told.take(&events[i])
		}
		if r.ledger.cursor.LSN != told.whole.LSN || !maps.Equal(r.ledger.gates, told.gates) {
			t.Fatalf("the follower is at %v with %v, and its consumer at %v with %v", r.ledger.cursor, r.ledger.gates, told.whole, told.gates)
		}
	})
}

// consumer knows only what events have told it.
type consumer struct {
	*testing.T
	span  kv.Span
	whole Cursor
	gates gates
	reset []kv.Span
}

func (c *consumer) take(event *Event) {
	if event.Kind == KindReset {
		c.reset = event.Spans
	}
	for _, item := range event.Items {
		if !c.span.Contains(item.Key) || !slices.ContainsFunc(c.reset, func(s kv.Span) bool { return s.Contains(item.Key) }) {
			c.Fatalf("an image has %q, after a reset of %v", item.Key, c.reset)
		}
	}
	for _, record := range event.Records {
		if record.LSN != event.LSN || slices.ContainsFunc(record.Changes, func(ch kv.Change) bool { return !c.span.Contains(ch.Key) }) {
			c.Fatalf("the transaction at LSN %d has %+v", event.LSN, record)
		}
		if !event.Partial && (record.LSN <= c.whole.LSN || c.gates.of(record.RangeID).Classify(record) != Apply) {
			c.Fatalf("%+v is admitted at %v with %v", record, c.whole, c.gates)
		}
	}
	if event.Partial {
		return
	}
	if was, is := c.whole, event.Cursor; is.Timeline < was.Timeline || (is.Timeline == was.Timeline && is.LSN < was.LSN) {
		c.Fatalf("the cursor goes back from %v to %v", was, is)
	}
	for _, p := range event.Moved {
		held := c.gates.of(p.RangeID)
		if event.Cursor.Timeline == c.whole.Timeline && (p.AppliedLSN < held.AppliedLSN || held.Authority().admit(p.Authority()) != Apply) {
			c.Fatalf("a gate falls from %v to %v", held, p)
		}
		c.gates[p.RangeID] = p
	}
	for _, id := range event.Retired {
		delete(c.gates, id)
	}
	c.whole = event.Cursor
}
