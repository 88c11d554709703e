package nemesis

import (
	"fmt"
	"slices"
	"testing"
)

func TestEveryFaultComesUpBeforeOneOfItsTrackRepeats(t *testing.T) {
	for seed := range uint64(20) {
		s, uses := newSchedule(seed, Faults(), machines, network, ranges, horizons), map[string]int{}
		for range 50 {
			for _, b := range s.next().blows {
				for _, other := range Faults() {
					if other.track == b.fault.track && uses[other.Name] < uses[b.fault.Name] {
						t.Fatalf("seed %d: %s came again before %s", seed, b.fault.Name, other.Name)
					}
				}
				uses[b.fault.Name]++
			}
		}
		if len(uses) != len(Faults()) {
			t.Fatalf("seed %d used only %v", seed, uses)
		}
	}
}

func TestTheSeedDecidesTheSchedule(t *testing.T) {
	deal := func(seed uint64) (blows []string) {
		for s := newSchedule(seed, Faults(), machines, network, ranges, horizons); len(blows) < 100; {
			for _, b := range s.next().blows {
				blows = append(blows, fmt.Sprint(b.fault.Name, b.after, b.hold, b.seed))
			}
		}
		return blows
	}
	if first := deal(1); !slices.Equal(first, deal(1)) || slices.Equal(first, deal(2)) {
		t.Error("the schedule does not follow the seed")
	}
}

func TestFaultsOfMachinesAndTheNetworkMostlyOverlap(t *testing.T) {
	const rounds = 200
	s, overlaps := newSchedule(1, Faults(), machines, network, ranges, horizons), 0
	for range rounds {
		blows := s.next().blows
		if a, b := blows[machines], blows[network]; a.after < b.after+b.hold && b.after < a.after+a.hold {
			overlaps++
		}
	}
	if overlaps < rounds/2 || overlaps == rounds {
		t.Errorf("%d of %d rounds overlap", overlaps, rounds)
	}
}
