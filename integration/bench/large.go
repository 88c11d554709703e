package main

import (
	"context"
	"slices"
)

// large loads more keys than a cache holds, and then writes and reads them.
func large(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: b.scaled(5_000_000, 1000), valueSize: smallValue}
	c, err := b.newContest(ctx, etcd{bigQuota}, d)
	if err != nil {
		return err
	}
	r.note("%d keys, %.0f MB. %s", d.keys, d.megabytes(), bigQuotaNote)
	r.add("load", "keys/s", samples{c.ours.loadRate}, samples{c.etcd.loadRate})
	outcomes, err := c.play(ctx, r, b.randomWrites(d, manyCallers), b.randomReads(d, manyCallers))
	if err != nil {
		return err
	}
	r.timesEtcd(outcomes[0].rate, 2)
	memory, err := c.addUsage(r, "peak memory of each node", (*cluster).peakMemory)
	if err != nil {
		return err
	}
	r.atMost("peak memory of any node in MB", slices.Max(memory.Ours), nodeMemory)
	_, err = c.addUsage(r, "disk use of each node", (*cluster).diskUse)
	return err
}

func (c *contest) addUsage(r *report, name string, megabytes func(*cluster) (samples, error)) (figure, error) {
	ours, err := megabytes(c.ours.cluster)
	if err != nil {
		return figure{}, err
	}
	etcd, err := megabytes(c.etcd.cluster)
	if err != nil {
		return figure{}, err
	}
	return r.add(name, "MB", ours, etcd), nil
}
