package kv_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func FuzzParseCredential(f *testing.F) {
	digits := strings.Repeat("KEY7", 12) + "KEYA"
	for _, text := range []string{"rangestore-secret-" + digits, "rangestore-token-" + digits} {
		f.Add(text)
		f.Add(text[:len(text)-1])
		f.Add("\ufeff " + text + "\r\n")
		f.Add("\xff\xfe" + strings.Join(strings.Split(text, ""), "\x00"))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if isSecret, isToken := parses(t, kv.ParseSecret, text), parses(t, kv.ParseToken, text); isSecret && isToken {
			t.Fatalf("%q is both a secret and a token", text)
		}
	})
}

// parses reports whether text is a credential, and checks either outcome.
func parses[C interface{ Reveal() string }](t *testing.T, parse func(string) (C, error), text string) bool {
	t.Helper()
	c, err := parse(text)
	if err != nil {
		if !errors.Is(err, kv.ErrInvalid) || c.Reveal() != "" || strings.Contains(err.Error(), "KEY7") {
			t.Fatalf("%q gives %q and %v, want nothing and an ErrInvalid that keeps the text to itself", text, c.Reveal(), err)
		}
		return false
	}
	if again, err := parse(c.Reveal()); err != nil || again.Reveal() != c.Reveal() {
		t.Fatalf("%q comes back as %q, %v", c.Reveal(), again.Reveal(), err)
	}
	return true
}
