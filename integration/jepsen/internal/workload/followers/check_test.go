package followers

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/rangefollow"
)

var (
	all, left = span{"a", "c"}, span{"a", "b"}

	a1, b1, goneA, b2 = entry{"a", "1", 10}, entry{"b", "1", 10}, entry{"a", "", 20}, entry{"b", "2", 20}
	a4                = entry{"a", "4", 30}

	writes = []history.Op[write]{
		{Call: history.Call{Outcome: history.OK}, Data: write{ID: 1, Puts: []string{"a", "b"}, Deletes: []string{"absent"}, LSN: 10}},
		{Call: history.Call{Outcome: history.Unknown}, Data: write{ID: 4, Puts: []string{"a"}}},
		{Call: history.Call{Outcome: history.OK}, Data: write{ID: 2, Clear: all, Puts: []string{"b"}, LSN: 20}},
		{Call: history.Call{Outcome: history.Unknown}, Data: write{ID: 3, Puts: []string{"a"}}},
		{Call: history.Call{Outcome: history.Failed}, Data: write{ID: 5, Puts: []string{"a"}}},
	}
	receipts = map[uint64]uint64{1: 10, 2: 20, 4: 30}
)

func txn(lsn uint64, e ...entry) event { return event{Kind: rangefollow.KindTxn, LSN: lsn, Entries: e} }
func image(e ...entry) event           { return event{Kind: rangefollow.KindImage, LSN: 30, Entries: e} }
func reset(lsn uint64, s ...span) event {
	return event{Kind: rangefollow.KindReset, LSN: lsn, Spans: s}
}
func mark(lsn uint64) event { return event{Kind: rangefollow.KindMark, LSN: lsn} }

func TestAudit(t *testing.T) {
	first, second, third, abort := txn(10, a1, b1), txn(20, goneA, b2), txn(30, a4), event{Kind: rangefollow.KindAbort}
	events := func(e ...event) trace { return trace{Span: all, Events: e} }
	views := func(v ...view) trace { return trace{Span: all, Views: v} }
	last := view{30, []entry{a4, b2}}
	for name, c := range map[string]struct {
		trace trace
		fault string
	}{
		"tail":                 {events(reset(5, all), mark(5), first, txn(15), mark(19), second, third), ""},
		"clipped":              {trace{Span: span{"b", "c"}, Events: []event{txn(10, b1), txn(20, b2), mark(30)}}, ""},
		"image beside a tail":  {events(first, reset(30, left), image(a4), txn(20, b2), mark(30)), ""},
		"aborted image":        {events(first, reset(30, left), txn(20, b2), abort, second, third), ""},
		"broken image":         {events(first, reset(30, left), txn(20, b2), reset(30, all), image(a4), image(b2), mark(30)), ""},
		"views":                {views(view{5, nil}, view{25, []entry{b2}}, last), ""},
		"dropped":              {events(first, third), "LSN 20 was never delivered"},
		"dropped before mark":  {events(first, second, mark(30)), "LSN 30 was never delivered"},
		"dropped beside image": {events(first, reset(30, left), image(a4), mark(30)), "LSN 20 was never delivered"},
		"torn":                 {events(txn(10, a1)), "lacks {Key:b"},
		"repeated":             {events(first, first), "had been delivered"},
		"below a mark":         {events(first, mark(18), txn(15)), "had been delivered"},
		"never committed":      {events(first, txn(15, entry{"a", "3", 15})), "in excess"},
		"not clipped":          {trace{Span: left, Events: []event{first}}, "in excess"},
		"mark goes back":       {events(first, mark(9)), "goes back"},
		"reset goes back":      {events(first, reset(9, all)), "goes back"},
		"stale image":          {events(reset(30, all), image(a1, b2), mark(30)), "in place of"},
		"image without reset":  {events(image(a4)), "no reset"},
		"keys left forgotten":  {events(first, reset(30, all), reset(30, left)), "covers only"},
		"stops early":          {events(first, second), "short of 30"},
		"torn view":            {views(view{20, []entry{a1, b2}}, last), "view 0 at LSN 20"},
		"view goes back":       {views(last, view{20, []entry{b2}}), "went back"},
		"gave up":              {trace{Span: all, Views: []view{last}, Failure: "damaged"}, "damaged"},
	} {
		err := establish(new(verdict.Tally), writes, receipts).audit(&c.trace, 30)
		if (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%s: want %q, got %v", name, c.fault, err)
		}
	}
}

func TestFindings(t *testing.T) {
	traces := []*trace{
		{Span: left, Events: []event{txn(10, a1), mark(10)}},
		{Span: left, Views: []view{{10, []entry{a1}}}},
	}
	for name, c := range map[string]struct {
		receipts map[uint64]uint64
		traces   []*trace
		want     verdict.Status
	}{
		"good":              {receipts, traces, verdict.Held},
		"no views":          {receipts, traces[:1], verdict.Unproven},
		"bad trace":         {receipts, []*trace{{Span: all, Events: []event{mark(10)}}}, verdict.Violated},
		"acknowledged lost": {map[uint64]uint64{1: 10}, traces, verdict.Violated},
		"failed landed":     {map[uint64]uint64{1: 10, 2: 20, 5: 40}, traces, verdict.Violated},
	} {
		var tally verdict.Tally
		if f := check(&tally, "followers", establish(&tally, writes, c.receipts), c.traces, 10); f.Status != c.want {
			t.Errorf("%s: want %s, got %+v", name, c.want, f)
		}
	}
}
