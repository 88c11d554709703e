package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxLargeRounds is low because each round scans everything three times.
const maxLargeRounds = 3

// large loads more keys than a cache holds, and then writes, reads and scans them.
func large(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: b.scaled(5_000_000, 1000), valueSize: smallValue}
	c, err := b.newContest(ctx, etcd{bigQuota}, d)
	if err != nil {
		return err
	}
	rounds := min(b.rounds, maxLargeRounds)
	r.note("%d keys, %.0f MB; rounds: %d. %s", d.keys, d.megabytes(), rounds, bigQuotaNote)
	r.add("load", "keys/s", samples{c.ours.loadRate}, samples{c.etcd.loadRate})
	if _, err := c.play(ctx, r, rounds, b.randomWrites(d, manyCallers), b.randomReads(d, manyCallers), fullScan(d)); err != nil {
		return err
	}
	return errors.Join(
		c.addUsage(r, "peak memory of each node", (*cluster).peakMemory),
		c.addUsage(r, "disk use of each node", (*cluster).diskUse),
	)
}

func (c *contest) addUsage(r *report, name string, megabytes func(*cluster) (samples, error)) error {
	ours, err := megabytes(c.ours.cluster)
	if err != nil {
		return err
	}
	etcd, err := megabytes(c.etcd.cluster)
	if err != nil {
		return err
	}
	r.add(name, "MB", ours, etcd)
	return nil
}

func fullScan(d dataset) workload {
	return workload{"scan", "keys/s", func(ctx context.Context, c conn, _ uint64) (measurement, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		var whole int
		began := time.Now()
		for item, err := range c.scan(ctx, d.span(), linearizable) {
			if err != nil {
				return measurement{}, err
			}
			if len(item.Value) == d.valueSize {
				whole++
			}
		}
		if whole != d.keys {
			return measurement{}, fmt.Errorf("scanned %d whole values, not %d", whole, d.keys)
		}
		return measurement{rate: float64(whole) / time.Since(began).Seconds()}, nil
	}}
}
