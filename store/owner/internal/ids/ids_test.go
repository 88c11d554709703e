package ids_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
)

func TestKeysSpreadEvenly(t *testing.T) {
	for _, prefix := range []string{"", "a/", "a\xff", "\xff", "deadbeef:"} {
		spans, err := ids.Even(kv.Prefix(prefix), 7)
		if err != nil {
			t.Fatal(err)
		}
		counts := make([]int, len(spans))
		for i := range 7000 {
			key := ids.Key(prefix, fmt.Sprint(i))
			counts[slices.IndexFunc(spans, func(s kv.Span) bool { return s.Contains(key) })]++
		}
		if slices.Min(counts) < 880 || slices.Max(counts) > 1120 {
			t.Errorf("prefix %q: the ranges got %v", prefix, counts)
		}
	}
}

func TestEvenRefusesWhatCannotBeCut(t *testing.T) {
	for n, span := range map[int]kv.Span{0: {}, kv.MaxRanges + 1: {}, 2: {Start: []byte("m"), End: []byte("p")}} {
		if _, err := ids.Even(span, n); !errors.Is(err, kv.ErrInvalid) {
			t.Errorf("%v into %d: %v", span, n, err)
		}
	}
}

func TestNoCutFallsAmongAnIDsKeys(t *testing.T) {
	for spanPrefix, prefix := range map[string]string{"": "", "a/": "a/", "b/": "b/deeper/", "deadbeef:": "deadbeef:"} {
		for _, id := range []string{"", "alice", "a/b", "00000000:", "\xff\x00"} {
			key := ids.Key(prefix, id)
			for _, suffix := range []string{"", "balance", "12345678:x"} {
				cut := ids.Boundary(kv.Prefix(spanPrefix), append(slices.Clone(key), suffix...))
				if !bytes.Equal(cut, key[:len(prefix)+8]) {
					t.Errorf("a cut at %q+%q moved to %q", key, suffix, cut)
				}
			}
		}
	}
	if cut := ids.Boundary(kv.Prefix("a/"), []byte("a/plain/key")); string(cut) != "a/plain/key" {
		t.Errorf("a cut among no id's keys moved to %q", cut)
	}
}
