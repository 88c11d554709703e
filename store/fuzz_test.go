package store_test

import (
	"testing"

	"github.com/rangestore/rangestore/store"
)

func FuzzSurvivor(f *testing.F) {
	for _, text := range []string{"", "0123456789abcdef:7", "0123456789ABCDEF:7", "0123456789abcdef:0"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		held := store.Survivor{ID: "held", Timeline: 9}
		s, again := held, held
		if err := s.UnmarshalText([]byte(text)); err != nil {
			if s != held {
				t.Fatalf("%q is refused, yet leaves %v", text, s)
			}
		} else if err := again.UnmarshalText([]byte(s.String())); err != nil || again != s || (text == "") != (s.Timeline == 0) {
			t.Fatalf("%q is read as %v, which comes back as %v, %v", text, s, again, err)
		}
	})
}
