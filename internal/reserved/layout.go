package reserved

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rangestore/rangestore/kv"
)

// Kind is the byte after [kv.Reserved], which says whose state a key is. The
// name follows, then a zero byte, and then whatever the owner of the state likes.
type Kind string

// The kinds of state.
const (
	Group    Kind = "g"
	Pipeline Kind = "p"
	// Output is how far a pipeline, of any store, has written into this one.
	Output Kind = "o"
	// claims has a layout of its own: see [ClaimKey].
	claims Kind = "c"
)

const nameEnd = "\x00"

// All returns the span of every kind of state.
func All() kv.Span { return kv.Span{Start: []byte(kv.Reserved + "a"), End: []byte(kv.Reserved + "z")} }

// Is reports whether key is reserved.
func Is(key []byte) bool { return string(key) >= kv.Reserved }

// CheckName refuses what cannot name a group or a pipeline.
func CheckName(name string) error {
	if name == "" || len(name) > kv.MaxNameSize || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w: name %.64q is not 1 to %d bytes of UTF-8 without control characters", kv.ErrInvalid, name, kv.MaxNameSize)
	}
	return nil
}

// Span returns the span of one group's or pipeline's state. Its keys are those
// that begin with its Start. The name must pass [CheckName].
func Span(kind Kind, name string) kv.Span { return Named(kind, name+nameEnd) }

// Named returns the span of the state of all whose names begin with prefix.
func Named(kind Kind, prefix string) kv.Span { return kv.Prefix(kv.Reserved + string(kind) + prefix) }

// NameOf returns the name of the group or pipeline whose state key is part of.
func NameOf(kind Kind, key []byte) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(string(key), kv.Reserved+string(kind)), nameEnd)
	return name
}

// Window returns the keys, of the same kind as key, that a token confined to
// prefix may use. It reports false if there are none.
func Window(prefix, key []byte) (kv.Span, bool) {
	if !All().Contains(key) {
		return kv.Span{}, false
	}
	kind := Kind(key[len(kv.Reserved) : len(kv.Reserved)+1])
	if kind == claims {
		return claimsUnder(prefix), true
	}
	// Such a prefix begins no name, and would reach into a shorter name's state.
	return Named(kind, string(prefix)), !bytes.Contains(prefix, []byte(nameEnd))
}

// Within reports whether a token confined to prefix may use all of a reserved span.
func Within(prefix []byte, span kv.Span) bool {
	window, ok := Window(prefix, span.Start)
	return ok && window.Intersect(span).Equal(span)
}

// A group claims its span, so that no other group overlaps it. The claim is filed
// under the span's stem: the longest prefix that all of its keys share. Of two
// spans that overlap, one's stem begins the other's. So a confined token finds
// every rival under its own prefix or at the shorter prefixes of that, and never
// reads the claims that lie within another token's.

// ClaimKey returns where the named group claims span.
func ClaimKey(name string, span kv.Span) []byte { return append(claimsAt(stem(span)).Start, name...) }

// Claimant returns the name in a key from [ClaimKey].
func Claimant(key []byte) string {
	_, name, _ := strings.Cut(string(key), "/")
	return name
}

// Rivals returns the spans that hold every claim that could overlap span.
func Rivals(span kv.Span) []kv.Span {
	own := stem(span)
	rivals := []kv.Span{claimsUnder(own)}
	for n := range own {
		rivals = append(rivals, claimsAt(own[:n]))
	}
	return rivals
}

// Encloses reports whether span is the claims at a shorter prefix of prefix,
// which a token confined to that may read and not write.
func Encloses(prefix []byte, span kv.Span) bool {
	n := (len(span.Start) - len(claimsAt(nil).Start)) / 2
	return n >= 0 && n < len(prefix) && span.Equal(claimsAt(prefix[:n]))
}

func claimsUnder(prefix []byte) kv.Span { return Named(claims, hex.EncodeToString(prefix)) }

func claimsAt(prefix []byte) kv.Span { return Named(claims, hex.EncodeToString(prefix)+"/") }

// stem is no longer than a name, and so than the prefix of any token with a group.
func stem(span kv.Span) []byte {
	whole := Stem(span)
	return whole[:min(len(whole), kv.MaxNameSize)]
}

// Stem returns the longest prefix that all keys of a user's span share.
func Stem(span kv.Span) []byte {
	span = span.Clip()
	longest := span.Start
	for !kv.Prefix(string(longest)).Intersect(span).Equal(span) {
		longest = longest[:len(longest)-1]
	}
	return longest
}
