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
	outcomes, err := c.play(ctx, r, b.randomWrites(d, 1), b.randomWrites(d, 16), b.randomWrites(d, manyCallers))
	if err != nil {
		return err
	}
	r.note("rangestore's writes are fenced, in %d leased ranges; etcd's are plain puts.", leasedRanges)
	lone, few, many := outcomes[0], outcomes[1], outcomes[2]
	r.atMost(lone.p50.Name+", over etcd", lone.p50.Ratio, 1.5)
	r.timesEtcd(few.rate, 1.2)
	r.timesEtcd(many.rate, 4)
	r.atMost(many.p99.Name+", over etcd", many.p99.Ratio, 1)
	return nil
}

func (b *bench) standardData() dataset {
	return dataset{keys: b.scaled(100_000, 1000), valueSize: smallValue}
}

func (b *bench) randomWrites(d dataset, callers int) workload {
	return workload{fmt.Sprintf("writes, %d at once", callers), "calls/s", b.fencedWrites(d, leasedRanges, callers)}
}

// fencedWrites leases d as so many ranges, and overwrites random keys.
func (b *bench) fencedWrites(d dataset, ranges, callers int) trial {
	return func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		if err := c.own(ctx, d.parts(ranges)); err != nil {
			return measurement{}, err
		}
		return b.drive(ctx, callers, seed, d.writeAny(c))
	}
}

// writeAny returns a call that overwrites a random key.
func (d dataset) writeAny(c conn) func(context.Context, *rand.Rand) error {
	return func(ctx context.Context, random *rand.Rand) error {
		i := random.IntN(d.keys)
		return c.put(ctx, d.key(i), d.value(i, random.Uint64()))
	}
}
