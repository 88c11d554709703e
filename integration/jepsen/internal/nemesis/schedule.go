package nemesis

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	// A fault is held for several election timeouts, so that a leader which it
	// strikes is replaced while its clients still ask it.
	minHold = 1500 * time.Millisecond
	maxHold = 3500 * time.Millisecond
	// maxStagger is the latest that a fault begins in its round. It is as long
	// as a hold, so that faults overlap wholly, partly and not at all.
	maxStagger = 2500 * time.Millisecond
	// The whole cluster is left in peace between rounds, so that calls succeed.
	minQuiet = 700 * time.Millisecond
	maxQuiet = 1500 * time.Millisecond
)

// round is one fault of each track, after a quiet time.
type round struct {
	quiet time.Duration
	blows []blow
}

// blow is one use of a fault.
type blow struct {
	fault       Fault
	after, hold time.Duration
	// seed is for the choices that the fault makes as it strikes.
	seed uint64
}

// schedule deals rounds from a shuffled deck for each track, so every fault
// comes up before another of its track repeats.
type schedule struct {
	rand       *rand.Rand
	all, decks [tracks][]Fault
}

func newSchedule(seed uint64, faults []Fault, on ...track) *schedule {
	s := &schedule{rand: newRand(seed)}
	for _, f := range faults {
		if slices.Contains(on, f.track) {
			s.all[f.track] = append(s.all[f.track], f)
		}
	}
	return s
}

func (s *schedule) next() round {
	r := round{quiet: between(s.rand, minQuiet, maxQuiet)}
	earliest := maxStagger
	for t, deck := range s.decks {
		if len(deck) == 0 {
			deck = shuffled(s.rand, s.all[t])
		}
		if len(deck) == 0 {
			continue
		}
		b := blow{fault: deck[0], after: between(s.rand, 0, maxStagger), hold: between(s.rand, minHold, maxHold), seed: s.rand.Uint64()}
		r.blows, s.decks[t], earliest = append(r.blows, b), deck[1:], min(earliest, b.after)
	}
	for i := range r.blows {
		r.blows[i].after -= earliest
	}
	return r
}

// newRand uses a stream that no caller of a workload has.
func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1<<63)) }

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func shuffled[T any](r *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
