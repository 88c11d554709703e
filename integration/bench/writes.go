package main

import (
	"context"
	"fmt"
	"math/rand/v2"
)

// writes overwrites random keys at three levels of concurrency.
func writes(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	c, err := b.newContest(ctx, etcd{}, d)
	if err != nil {
		return err
	}
	rates, err := c.play(ctx, r, b.rounds, b.randomWrites(d, 1), b.randomWrites(d, 16), b.randomWrites(d, manyCallers))
	if err != nil {
		return err
	}
	r.note("rangestore's writes are fenced, in %d leased ranges; etcd's are plain puts.", leasedRanges)
	saturated := rates[len(rates)-1]
	r.atLeast(saturated.Name+", over etcd", saturated.Ratio, 2)
	return nil
}

func (b *bench) standardData() dataset {
	return dataset{keys: b.scaled(100_000, 1000), valueSize: smallValue}
}

func (b *bench) randomWrites(d dataset, callers int) workload {
	run := func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		leasing, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := c.own(leasing, d.parts(leasedRanges)); err != nil {
			return measurement{}, err
		}
		return b.drive(ctx, callers, seed, func(ctx context.Context, random *rand.Rand) error {
			i := random.IntN(d.keys)
			return c.put(ctx, d.key(i), d.value(i, random.Uint64()))
		})
	}
	return workload{fmt.Sprintf("writes, %d at once", callers), "calls/s", run}
}
