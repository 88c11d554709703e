package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// fanOut writes to a thousand ranges, with a follower of each and with none.
func fanOut(ctx context.Context, b *bench, r *report) error {
	d, ranges := b.standardData(), b.scaled(1000, leasedRanges)
	c, err := b.newContestant(ctx, b.ours(), d, ranges)
	if err != nil {
		return err
	}
	alone := workload{"writes with no follower", "calls/s", b.fencedWrites(d, ranges, manyCallers)}
	followed := workload{fmt.Sprintf("writes with %d followers", ranges), "calls/s", b.followedWrites(c.cluster, d, ranges)}
	c.workloads = []workload{alone, followed}
	if err := b.race(ctx, c); err != nil {
		return err
	}
	r.atLeast("percentage of the rate kept", 100*r.addRate(c, followed)/r.addRate(c, alone), 70)
	return nil
}

// followedWrites counts the time until the followers have every write against
// the rate, so that leaving them behind gains nothing.
func (b *bench) followedWrites(c *cluster, d dataset, ranges int) trial {
	return func(ctx context.Context, writer conn, seed uint64) (m measurement, err error) {
		if err := writer.own(ctx, d.parts(ranges)); err != nil {
			return m, err
		}
		var written, seen atomic.Int64
		write, count := d.writeAny(writer), func(keys int) { seen.Add(int64(keys)) }
		err = c.watching(ctx, c.members, d.parts(ranges), count, func(ctx context.Context) (err error) {
			began := time.Now()
			m, err = b.drive(ctx, manyCallers, seed, func(ctx context.Context, random *rand.Rand) error {
				written.Add(1)
				return write(ctx, random)
			})
			if err != nil {
				return err
			}
			writing := time.Since(began)
			err = await(ctx, func(context.Context) error {
				if seen.Load() != written.Load() {
					return fmt.Errorf("the followers have seen %d of %d writes", seen.Load(), written.Load())
				}
				return nil
			})
			m.rate *= writing.Seconds() / time.Since(began).Seconds()
			return err
		})
		return m, err
	}
}
