// Package ids lays ids out evenly under a prefix, and finds the cuts that keep
// each id's keys together.
package ids

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"net/url"
	"regexp"
	"sort"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
)

const (
	hashDigits = 8
	hashes     = 1 << (4 * hashDigits)
)

// hashed matches the hash in a key, with the colon after it.
var hashed = regexp.MustCompile(`[0-9a-f]{8}:`)

// Key returns prefix, eight hex digits of a hash of id, a colon, id and a slash.
// Slashes in id are escaped, so one id's key never begins another's.
func Key(prefix, id string) []byte {
	sum := sha256.Sum256([]byte(id))
	return fmt.Appendf(at(prefix, int64(binary.BigEndian.Uint32(sum[:]))), ":%s/", url.PathEscape(id))
}

func at(prefix string, hash int64) []byte {
	return fmt.Appendf(nil, "%s%0*x", prefix, hashDigits, hash)
}

// Even cuts span into n spans that hold equal shares of the hashes in it.
func Even(span kv.Span, n int) ([]kv.Span, error) {
	span = span.Clip()
	prefix := string(reserved.Stem(span))
	first, end := firstHashFrom(prefix, span.Start), firstHashFrom(prefix, span.End)
	switch {
	case n < 1 || n > kv.MaxRanges:
		return nil, fmt.Errorf("%w: the number of ranges is %d, and must be from 1 to %d", kv.ErrInvalid, n, kv.MaxRanges)
	case n > 1 && end-first < int64(n):
		return nil, fmt.Errorf("%w: span %v holds too few hashed keys to be cut into %d ranges; use a prefix", kv.ErrInvalid, span, n)
	}
	spans := make([]kv.Span, n)
	spans[0].Start, spans[n-1].End = span.Start, span.End
	for i := 1; i < n; i++ {
		cut := at(prefix, first+(end-first)*int64(i)/int64(n))
		spans[i-1].End, spans[i].Start = cut, cut
	}
	return spans, nil
}

// firstHashFrom returns the lowest hash that sorts at or after key, or else hashes.
// It searches by halves of the digits, since an int may have only 32 bits.
func firstHashFrom(prefix string, key []byte) int64 {
	const half = 1 << (2 * hashDigits)
	reaches := func(hash int64) bool { return hash >= hashes || string(at(prefix, hash)) >= string(key) }
	base := half * int64(sort.Search(half, func(high int) bool { return reaches(int64(high+1)*half - 1) }))
	return base + int64(sort.Search(half, func(low int) bool { return reaches(base + int64(low)) }))
}

// Boundary moves a cut that is proposed for a group's span down to just before
// the id whose keys it lies among. Any other cut stays where it is.
func Boundary(span kv.Span, key []byte) []byte {
	// What all keys of the span share is a prefix, even if it looks like a hash.
	from := min(max(len(reserved.Stem(span))-hashDigits, 0), len(key))
	if match := hashed.FindIndex(key[from:]); match != nil {
		colon := from + match[1] - 1
		return key[:colon:colon]
	}
	return key
}
