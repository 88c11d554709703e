package main

import (
	"context"
	"fmt"
)

// manyRanges writes the same keys as ten thousand leased ranges, and as sixteen.
func manyRanges(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	var sides []*contestant
	for _, ranges := range []int{b.scaled(10_000, 100), leasedRanges} {
		side, err := b.newContestant(ctx, b.ours(), d, ranges)
		if err != nil {
			return err
		}
		side.workloads = []workload{{fmt.Sprintf("writes to %d ranges", ranges), "calls/s", b.fencedWrites(d, ranges, manyCallers)}}
		sides = append(sides, side)
	}
	if err := b.race(ctx, sides...); err != nil {
		return err
	}
	many, few := sides[0], sides[1]
	r.atLeast("percentage of the rate kept", 100*r.addRate(many, many.workloads[0])/r.addRate(few, few.workloads[0]), 80)
	return nil
}
