package client

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestFloorIsTheLowestOpenSequence(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	id := newIdentity(1)
	var open []uint64
	for range 3 * window {
		sequence, floor, ok := id.begin()
		if open = append(open, sequence); !ok || floor != open[0] {
			t.Fatalf("sequence %d has floor %d (issued: %v), want %d", sequence, floor, ok, open[0])
		}
		for len(open) > random.IntN(200) {
			i := random.IntN(len(open))
			id.end(open[i])
			open = slices.Delete(open, i, i+1)
		}
	}
}

func TestOneOpenSequenceHoldsTheWindow(t *testing.T) {
	id := newIdentity(1)
	oldest, _, _ := id.begin()
	for range window - 1 {
		sequence, _, _ := id.begin()
		id.end(sequence)
	}
	if sequence, _, ok := id.begin(); ok {
		t.Fatalf("sequence %d was issued past the window", sequence)
	}
	id.end(oldest)
	if sequence, floor, ok := id.begin(); !ok || floor != sequence {
		t.Fatalf("sequence %d has floor %d (issued: %v), want itself", sequence, floor, ok)
	}
}
