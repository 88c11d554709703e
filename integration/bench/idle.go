package main

import (
	"context"
	"time"
)

// idle measures the CPU time of clusters that hold data and have no client.
func idle(ctx context.Context, b *bench, r *report) error {
	c, err := b.newContest(ctx, etcd{}, b.standardData())
	if err != nil {
		return err
	}
	used := map[*contestant]samples{}
	err = b.inTurns(ctx, []*contestant{c.ours, c.etcd}, func(side *contestant, _ int) error {
		if err := sleep(ctx, b.warmUp); err != nil {
			return err
		}
		began := time.Now()
		before, err := side.cpuTime()
		if err != nil {
			return err
		}
		if err := sleep(ctx, b.duration); err != nil {
			return err
		}
		after, err := side.cpuTime()
		used[side] = append(used[side], 100*(after-before).Seconds()/time.Since(began).Seconds())
		return err
	})
	if err != nil {
		return err
	}
	f := r.add("CPU of three idle nodes", "% of a core", used[c.ours], used[c.etcd])
	r.atMost("percentage of a core", f.Ours.median(), 3)
	return nil
}
