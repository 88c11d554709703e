package main

import (
	"context"
	"fmt"
	"math/rand/v2"
)

// reads gets random keys, linearizably.
func reads(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	c, err := b.newContest(ctx, etcd{}, d)
	if err != nil {
		return err
	}
	_, err = c.play(ctx, r, b.rounds, b.randomReads(d, manyCallers))
	return err
}

func (b *bench) randomReads(d dataset, callers int) workload {
	run := func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		return b.drive(ctx, callers, seed, func(ctx context.Context, random *rand.Rand) error {
			value, err := c.get(ctx, d.key(random.IntN(d.keys)))
			if err == nil && len(value) != d.valueSize {
				return fmt.Errorf("read %d bytes, not %d", len(value), d.valueSize)
			}
			return err
		})
	}
	return workload{fmt.Sprintf("reads, %d at once", callers), "calls/s", run}
}
