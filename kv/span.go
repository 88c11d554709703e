package kv

import (
	"bytes"
	"fmt"
)

// Reserved is the first key that belongs to the store itself. Users' keys
// sort below it, and users' spans stop short of it.
const Reserved = "\xff\xff"

// Span is the keys in [Start, End). An empty End is open, so the zero Span
// holds every key.
type Span struct {
	Start, End []byte
}

// Prefix returns the span of the keys that begin with prefix.
func Prefix(prefix string) Span {
	span := Span{Start: []byte(prefix)}
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			span.End = append([]byte(prefix[:i]), prefix[i]+1)
			break
		}
	}
	return span
}

// Only returns the span that holds key and nothing else.
func Only(key []byte) Span {
	return Span{Start: key, End: append(key[:len(key):len(key)], 0)}
}

// Contains reports whether key lies in s.
func (s Span) Contains(key []byte) bool {
	return bytes.Compare(s.Start, key) <= 0 && s.endsAfter(key)
}

// Overlaps reports whether some key lies in both spans.
func (s Span) Overlaps(other Span) bool {
	both := s.Intersect(other)
	return both.endsAfter(both.Start)
}

// Intersect returns the keys that lie in both spans. If there are none, the
// result does not end after its start.
func (s Span) Intersect(other Span) Span {
	if bytes.Compare(other.Start, s.Start) > 0 {
		s.Start = other.Start
	}
	if len(other.End) > 0 && s.endsAfter(other.End) {
		s.End = other.End
	}
	return s
}

// Clip returns s without the keys from [Reserved] up, which is how the store
// reads every span that it is given. A span that starts among them is the
// store's own, and stays whole.
func (s Span) Clip() Span {
	if string(s.Start) >= Reserved {
		return s
	}
	return s.Intersect(Span{End: []byte(Reserved)})
}

// Equal reports whether both spans have the same bounds.
func (s Span) Equal(other Span) bool {
	return bytes.Equal(s.Start, other.Start) && bytes.Equal(s.End, other.End)
}

// String prints the span as ["start", "end"), or ["start", end) if it runs to
// the last user key.
func (s Span) String() string {
	if len(s.End) == 0 || string(s.End) == Reserved {
		return fmt.Sprintf("[%.128q, end)", s.Start)
	}
	return fmt.Sprintf("[%.128q, %.128q)", s.Start, s.End)
}

func (s Span) endsAfter(key []byte) bool {
	return len(s.End) == 0 || bytes.Compare(key, s.End) < 0
}
