// Package spanset does arithmetic on sets of keys that are made of spans.
package spanset

import (
	"bytes"
	"fmt"
	"slices"
	"sort"

	"github.com/rangestore/rangestore/kv"
)

// Set is spans in key order that do not overlap. No method changes one.
type Set []kv.Span

// Of returns the keys of any spans that are not empty, with neighbours joined.
func Of(spans ...kv.Span) Set {
	var set Set
	for _, span := range slices.SortedFunc(slices.Values(spans), func(a, b kv.Span) int { return bytes.Compare(a.Start, b.Start) }) {
		switch last := len(set) - 1; {
		case last < 0 || len(set[last].End) > 0 && bytes.Compare(set[last].End, span.Start) < 0:
			set = append(set, span)
		case outlasts(span, set[last]):
			set[last].End = span.End
		}
	}
	return set
}

// Union returns the keys that lie in either set.
func (s Set) Union(other Set) Set { return Of(slices.Concat(s, other)...) }

// Intersect returns the keys that lie in both sets.
func (s Set) Intersect(other Set) Set {
	var both Set
	for _, span := range other {
		for _, own := range s.touching(span) {
			both = append(both, own.Intersect(span))
		}
	}
	return both
}

// Subtract returns the keys of s that do not lie in other.
func (s Set) Subtract(other Set) Set {
	var rest Set
	for _, span := range s {
		left := true
		for _, cut := range other.touching(span) {
			if bytes.Compare(span.Start, cut.Start) < 0 {
				rest = append(rest, kv.Span{Start: span.Start, End: cut.Start})
			}
			span.Start, left = cut.End, outlasts(span, cut)
		}
		if left {
			rest = append(rest, span)
		}
	}
	return rest
}

// Contains reports whether key lies in s.
func (s Set) Contains(key []byte) bool {
	rest := s.from(key)
	return len(rest) > 0 && rest[0].Contains(key)
}

// Overlaps reports whether some key of span lies in s.
func (s Set) Overlaps(span kv.Span) bool {
	rest := s.from(span.Start)
	return len(rest) > 0 && rest[0].Overlaps(span)
}

// Meets reports whether some key lies in both sets. It costs a search of the
// larger for each span of the smaller.
func (s Set) Meets(other Set) bool {
	if len(s) < len(other) {
		s, other = other, s
	}
	return slices.ContainsFunc(other, s.Overlaps)
}

// Meeting returns the spans of s that overlap other, whole. It costs a search of
// the larger for each span of the smaller.
func (s Set) Meeting(other Set) (met Set) {
	if len(s) <= len(other) {
		for _, span := range s {
			if other.Overlaps(span) {
				met = append(met, span)
			}
		}
		return met
	}
	for _, span := range other {
		found := s.touching(span)
		if len(found) > 0 && len(met) > 0 && found[0].Equal(met[len(met)-1]) {
			found = found[1:]
		}
		met = append(met, found...)
	}
	return met
}

// Covers reports whether every key of spans lies in s.
func (s Set) Covers(spans ...kv.Span) bool { return len(Set(spans).Subtract(s)) == 0 }

// Hull returns the smallest span that covers s, which must not be empty.
func (s Set) Hull() kv.Span { return kv.Span{Start: s[0].Start, End: s[len(s)-1].End} }

// String prints one span in full, and sums up more.
func (s Set) String() string {
	switch len(s) {
	case 0:
		return "no span"
	case 1:
		return s[0].String()
	}
	return fmt.Sprintf("%d spans of %v", len(s), s.Hull())
}

// from returns the spans that end after key.
func (s Set) from(key []byte) Set {
	return s[sort.Search(len(s), func(i int) bool { return len(s[i].End) == 0 || bytes.Compare(s[i].End, key) > 0 }):]
}

// touching returns the spans that overlap span.
func (s Set) touching(span kv.Span) Set {
	rest := s.from(span.Start)
	if len(rest) == 0 || !rest[0].Overlaps(span) {
		return nil
	}
	return rest[:sort.Search(len(rest), func(i int) bool { return !rest[i].Overlaps(span) })]
}

// outlasts reports whether a ends after b.
func outlasts(a, b kv.Span) bool {
	return len(b.End) > 0 && (len(a.End) == 0 || bytes.Compare(a.End, b.End) > 0)
}
