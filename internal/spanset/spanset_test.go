package spanset

import (
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

// points is how many one-byte keys the spans are cut at. A bit stands for each.
const points = 12

func mask(spans ...kv.Span) (m uint) {
	for key := range byte(points) {
		if slices.ContainsFunc(spans, func(s kv.Span) bool { return s.Contains([]byte{key}) }) {
			m |= 1 << key
		}
	}
	return m
}

func TestSetsAgreeWithBitmaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func() (spans []kv.Span) {
		for range random.IntN(5) {
			start := byte(random.IntN(points))
			span := kv.Span{Start: []byte{start}}
			if end := start + 1 + byte(random.IntN(4)); end < points {
				span.End = []byte{end}
			}
			spans = append(spans, span)
		}
		return spans
	}
	for range 3000 {
		spans := pick()
		a, b := Of(spans...), Of(pick()...)
		inA, inB := mask(spans...), mask(b...)
		is := func(what string, got Set, want uint) {
			// Each run of bits is one span.
			inOrder := slices.IsSortedFunc(got, func(x, y kv.Span) int { return slices.Compare(x.Start, y.Start) })
			if mask(got...) != want || len(got) != bits.OnesCount(want&^(want<<1)) || !inOrder {
				t.Fatalf("%s of %v and %v is %v", what, spans, []kv.Span(b), []kv.Span(got))
			}
		}
		is("Of", a, inA)
		is("Union", a.Union(b), inA|inB)
		is("Intersect", a.Intersect(b), inA&inB)
		is("Subtract", a.Subtract(b), inA&^inB)
		is("Meeting", a.Meeting(b), mask(slices.DeleteFunc(slices.Clone(a), func(s kv.Span) bool { return mask(s)&inB == 0 })...))
		key := byte(random.IntN(points))
		if a.Meets(b) != (inA&inB != 0) || a.Covers(b...) != (inB&^inA == 0) || a.Contains([]byte{key}) != (inA>>key&1 == 1) {
			t.Fatalf("Meets, Covers or Contains(%d) is wrong for %v and %v", key, []kv.Span(a), []kv.Span(b))
		}
	}
}
