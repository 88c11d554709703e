package state

import (
	"errors"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestDefine(t *testing.T) {
	c, ctx := storetest.New(t, storetest.Options{}).Client(), reserved.Allow(t.Context())
	span := kv.Prefix("a/")
	if _, err := c.Txn(ctx, kv.Txn{Then: []kv.Op{
		put(Keys("newer").Definition(), Definition{Version: version + 1}, 0),
		kv.Put(Keys("broken").Definition(), []byte("{")),
	}}); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		group  Keys
		d      Definition
		want   error
		reason string
	}{
		{"g", Definition{Span: span, Ranges: 2}, nil, ""},
		{"g", Definition{Span: span, Ranges: 2}, nil, ""},
		{"g", Definition{Span: kv.Prefix("b/"), Ranges: 2}, kv.ErrInvalid, "the span"},
		{"g", Definition{Span: span, Ranges: 3}, kv.ErrInvalid, "Ranges 2, not 3"},
		{"g", Definition{Span: span, Ranges: 2, Standby: true}, kv.ErrInvalid, "Standby"},
		{"g", Definition{Span: span, Ranges: 2, SplitSize: 1}, kv.ErrInvalid, "SplitSize"},
		{"h", Definition{Span: kv.Prefix("a"), Ranges: 1}, kv.ErrInvalid, "overlaps"},
		{"h", Definition{Span: kv.Prefix(strings.Repeat("b", Keys("h").MaxStart())), Ranges: 2}, kv.ErrLimit, "would begin"},
		{"newer", Definition{Span: span, Ranges: 2}, kv.ErrVersion, "format 2"},
		{"broken", Definition{Span: span, Ranges: 2}, kv.ErrDamaged, "malformed"},
	} {
		if err := Define(ctx, c, step.group, step.d); !errors.Is(err, step.want) || (err != nil && !strings.Contains(err.Error(), step.reason)) {
			t.Errorf("group %s: got %v, want %v: %s", step.group, err, step.want, step.reason)
		}
	}
}

func TestImageReplacesOnlyItsSpansAndShowsAtItsMark(t *testing.T) {
	const k = Keys("g")
	m := &Mirror{keys: k, root: len(k.All().Start), state: newState(), watches: map[*Watch]struct{}{}}
	feed := func(events ...rangefollow.Event) {
		t.Helper()
		if err := m.apply(events); err != nil {
			t.Fatal(err)
		}
	}
	image := func(span kv.Span, ops ...kv.Op) {
		t.Helper()
		var items []kv.Item
		for _, op := range ops {
			items = append(items, kv.Item{Key: op.Key, Value: op.Value, Session: op.Session})
		}
		feed(rangefollow.Event{Kind: rangefollow.KindReset, Spans: []kv.Span{span}, Partial: true},
			rangefollow.Event{Kind: rangefollow.KindImage, Items: items, Partial: true})
	}
	mark := func(lsn uint64) rangefollow.Event { return rangefollow.Event{Kind: rangefollow.KindMark, LSN: lsn} }
	a, b := kv.Prefix("a"), kv.Prefix("b")
	expect := func(span kv.Span, vacated uint64) {
		t.Helper()
		m.Read(func(s *State) {
			_, named := s.Named("one")
			server, _ := s.Server([]byte("a1"))
			if slots := s.Slots(); len(slots) != 1 || !slots[0].Span.Equal(span) || s.Vacated != vacated || !named || server.Session != 1 {
				t.Errorf("slots %v, vacated at %d, members %v, server %v", slots, s.Vacated, s.Members, server)
			}
		})
	}

	image(k.All(), k.PutSlot(Slot{Span: a}), k.PutMember(Member{Session: 1, Name: "one"}),
		k.PutMark(Mark{Kind: Serving, Session: 1, Span: a, Fence: kv.Fence{Epoch: 4}}),
		k.PutMark(Mark{Kind: Serving, Session: 2, Span: a, Fence: kv.Fence{Epoch: 3}}))
	feed(mark(5))
	expect(a, 5)

	image(k.All())
	expect(a, 5)
	feed(rangefollow.Event{Kind: rangefollow.KindAbort}, mark(6))
	expect(a, 5)

	image(k.Plan(), k.PutSlot(Slot{Span: b}))
	feed(mark(9))
	expect(b, 9)
}
