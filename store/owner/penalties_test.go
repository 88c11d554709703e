package owner

import (
	"errors"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

// The planner sees a failure only of a slot's exact span. If the instance declined
// more than that, it would be given a range and leave it unserved.
func TestPenaltyDoesNotOutliveASplit(t *testing.T) {
	p := penalties{marks: newMarks(nil, "group", 1), byStart: map[string]penalty{}}
	defer p.close()
	whole, half := kv.Span{Start: []byte("a"), End: []byte("z")}, kv.Span{Start: []byte("a"), End: []byte("m")}
	for p.impose(whole, errors.New("failed")) < maxPenalty {
		continue
	}
	if p.left(whole) <= 0 || p.left(half) > 0 {
		t.Fatalf("the range is declined for %v, and its half for %v", p.left(whole), p.left(half))
	}
}
