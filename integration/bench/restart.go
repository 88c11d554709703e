package main

import (
	"context"
	"fmt"
	"slices"
)

// restartsPerRound is above 1 because a restart is quick and its time is noisy.
const restartsPerRound = 3

// restart times a member's start with a tenth of the data, and then with all of it.
func restart(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: b.scaled(1_000_000, 10_000), valueSize: bulkValue}
	c, err := b.startCluster(ctx, b.ours(), nil)
	if err != nil {
		return err
	}
	var medians []float64
	var loaded int
	for _, keys := range []int{d.keys / 10, d.keys} {
		if _, err := b.fill(ctx, c, d.slice(loaded, keys), storeRanges*(keys-loaded)/d.keys); err != nil {
			return err
		}
		loaded = keys
		held := d.slice(0, keys)
		times, err := timeRestarts(ctx, c, held, restartsPerRound*b.rounds)
		if err != nil {
			return err
		}
		r.add(fmt.Sprintf("start to ready with %.0f MB", held.megabytes()), "ms", times, nil)
		medians = append(medians, times.median())
	}
	memory, err := c.peakMemory()
	if err != nil {
		return err
	}
	r.add("peak memory of each node", "MB", memory, nil)
	r.atMost("time with ten times the data, as a multiple", medians[1]/medians[0], 2)
	r.atMost("peak memory of any node in MB", slices.Max(memory), nodeMemory)
	return nil
}

// timeRestarts stops and starts a member that does not lead, n times.
func timeRestarts(ctx context.Context, c *cluster, held dataset, n int) (times samples, err error) {
	_, others, err := c.roles(ctx)
	if err != nil {
		return nil, err
	}
	m := others[0]
	for range n {
		if err := c.stop(ctx, m); err != nil {
			return nil, err
		}
		took, err := c.timeStart(ctx, m)
		if err != nil {
			return nil, err
		}
		times = append(times, milliseconds(took))
	}
	return times, c.checkMember(ctx, m, held, nil)
}
