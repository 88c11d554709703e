package kv_test

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func span(start, end string) kv.Span { return kv.Span{Start: []byte(start), End: []byte(end)} }

func TestSpans(t *testing.T) {
	for _, tc := range []struct {
		got, want kv.Span
		printed   string
	}{
		{kv.Prefix(""), span("", ""), `["", end)`},
		{kv.Prefix("orders/"), span("orders/", "orders0"), `["orders/", "orders0")`},
		{kv.Prefix("a\xff\xff"), span("a\xff\xff", "b"), `["a\xff\xff", "b")`},
		{kv.Prefix("\xff"), span("\xff", ""), `["\xff", end)`},
		{kv.Only([]byte("a")), span("a", "a\x00"), `["a", "a\x00")`},
		{span("a", "").Clip(), span("a", kv.Reserved), `["a", end)`},
		{span("a", kv.Reserved+"x").Clip(), span("a", kv.Reserved), `["a", end)`},
		{span("a", "b").Clip(), span("a", "b"), `["a", "b")`},
		{span("a", "m").Intersect(span("c", "")), span("c", "m"), `["c", "m")`},
	} {
		if !tc.got.Equal(tc.want) || tc.got.String() != tc.printed {
			t.Errorf("got %v, want %v printed as %s", tc.got, tc.want, tc.printed)
		}
	}
}

func TestOnlyLeavesItsArgumentAlone(t *testing.T) {
	buffer := []byte("ab")
	if only := kv.Only(buffer[:1]); string(buffer) != "ab" || only.Contains(buffer) {
		t.Fatalf("Only gave %v and left %q", only, buffer)
	}
}

// Every bound is also a key here, so two spans overlap if they share one.
func TestSpansAgreeWithTheirKeys(t *testing.T) {
	keys := []string{"", "\x00", "a", "a\x00", "b", "\xff"}
	var spans []kv.Span
	for _, start := range keys {
		for _, end := range keys {
			spans = append(spans, span(start, end))
		}
	}
	in := func(s kv.Span, key string) bool {
		return string(s.Start) <= key && (len(s.End) == 0 || key < string(s.End))
	}
	for _, a := range spans {
		for _, b := range spans {
			shared := false
			for _, key := range keys {
				both := in(a, key) && in(b, key)
				if a.Intersect(b).Contains([]byte(key)) != both {
					t.Errorf("%v and %v intersect in %v, which is wrong about %q", a, b, a.Intersect(b), key)
				}
				shared = shared || both
			}
			if a.Overlaps(b) != shared {
				t.Errorf("%v overlaps %v: got %t", a, b, !shared)
			}
		}
	}
}

func FuzzPrefix(f *testing.F) {
	for _, prefix := range []string{"", "a", "a\xff", "\xff", "\x00", "\x7f", "é"} {
		for _, key := range []string{prefix, prefix + "\xff", "b", "\x80"} {
			f.Add(prefix, key)
		}
	}
	f.Fuzz(func(t *testing.T, prefix, key string) {
		if s := kv.Prefix(prefix); s.Contains([]byte(key)) != strings.HasPrefix(key, prefix) {
			t.Fatalf("the span of prefix %q is %v, which is wrong about %q", prefix, s, key)
		}
	})
}
