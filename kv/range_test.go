package kv_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestParseFence(t *testing.T) {
	for text, want := range map[string]kv.Fence{
		"3.1.2":                    {RangeID: 3, Term: 1, Epoch: 2},
		"1.0.18446744073709551615": {RangeID: 1, Epoch: math.MaxUint64},
	} {
		if got, err := kv.ParseFence(text); err != nil || got != want || got.String() != text {
			t.Errorf("ParseFence(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "3", "3.1", "3.1.", "3..2", "3.1.2.4", "3.-1.2", "+3.1.2", " 3.1.2", "0x3.1.2", "1.1.18446744073709551616"} {
		if _, err := kv.ParseFence(text); !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), "RANGE.TERM.EPOCH") {
			t.Errorf("ParseFence(%q): got %v, want an error that shows the form", text, err)
		}
	}
}

func FuzzParseFence(f *testing.F) {
	for _, text := range []string{"3.1.2", "03.1.2", "3.1", "\xff.1.2", strings.Repeat("9", 1000)} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		fence, err := kv.ParseFence(text)
		if err != nil {
			if !errors.Is(err, kv.ErrInvalid) || fence != (kv.Fence{}) || len(err.Error()) > 1000 {
				t.Fatalf("ParseFence(%q) = %v, %v", text, fence, err)
			}
			return
		}
		if again, err := kv.ParseFence(fence.String()); err != nil || again != fence || strings.Trim(text, "0123456789.") != "" {
			t.Fatalf("%q reads as %v, and that as %v, %v", text, fence, again, err)
		}
	})
}
