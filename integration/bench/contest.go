package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// leasedRanges is how many ranges the keys of a contest are cut into.
const leasedRanges = 16

// A workload is something that both stacks are timed at.
type workload struct {
	name, unit string
	run        trial
}

// A trial measures once, through a new client.
type trial func(ctx context.Context, c conn, seed uint64) (measurement, error)

// contest is a cluster of each stack, holding the same data. They take turns,
// and each is frozen while it is not its turn.
type contest struct {
	*bench
	ours, etcd *contestant
}

type contestant struct {
	*cluster
	// loadRate is in keys a second.
	loadRate float64
	// workloads are what it runs in each of its turns.
	workloads []workload
	runs      map[event][]measurement
}

type event struct {
	workload string
	route    route
}

func (b *bench) newContest(ctx context.Context, rival stack, d dataset) (c *contest, err error) {
	c = &contest{bench: b}
	if c.ours, err = b.newContestant(ctx, b.ours(), d, leasedRanges); err == nil {
		c.etcd, err = b.newContestant(ctx, rival, d, leasedRanges)
	}
	return c, err
}

func (b *bench) newContestant(ctx context.Context, s stack, d dataset, ranges int) (*contestant, error) {
	c, err := b.startCluster(ctx, s, nil)
	if err != nil {
		return nil, err
	}
	took, err := b.fill(ctx, c, d, ranges)
	if err != nil {
		return nil, err
	}
	return &contestant{cluster: c, loadRate: float64(d.keys) / took.Seconds(), runs: map[event][]measurement{}}, c.freeze()
}

// fill loads d through the leader as so many ranges, and returns how long it
// took until every member had it.
func (b *bench) fill(ctx context.Context, c *cluster, d dataset, ranges int) (time.Duration, error) {
	b.progress.Printf("loading %d keys, %.0f MB, into %s", d.keys, d.megabytes(), c.name())
	leader, _, err := c.roles(ctx)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	err = c.using([]*member{leader}, func(client conn) error {
		splitting, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := client.split(splitting, d.parts(ranges)); err != nil {
			return err
		}
		return d.load(ctx, client)
	})
	if err != nil {
		return 0, fmt.Errorf("loading %s: %w", c.name(), err)
	}
	err = c.ready(ctx, c.members...)
	return time.Since(began), err
}

// outcome is how both stacks did at a workload. Some have no latencies.
type outcome struct{ rate, p50, p99 figure }

// play adds the workloads to those of both stacks, races them, and reports
// them. It returns their outcomes, in order.
func (c *contest) play(ctx context.Context, r *report, workloads ...workload) ([]outcome, error) {
	c.ours.workloads = slices.Concat(workloads, c.ours.workloads)
	c.etcd.workloads = slices.Concat(workloads, c.etcd.workloads)
	if err := c.race(ctx, c.ours, c.etcd); err != nil {
		return nil, err
	}
	var outcomes []outcome
	for _, w := range workloads {
		ours, etcd := c.ours.best(w), c.etcd.best(w)
		o := outcome{rate: r.add(w.name, w.unit, ours.rate, etcd.rate)}
		if ours.p50.median() > 0 {
			o.p50 = r.add(w.name+", p50", "ms", ours.p50, etcd.p50)
			o.p99 = r.add(w.name+", p99", "ms", ours.p99, etcd.p99)
		}
		if len(c.etcd.routes()) > 1 {
			r.note("%s: etcd's client did best with %s.", w.name, etcd.route)
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

// race runs each side's workloads, on every route, in each round.
func (b *bench) race(ctx context.Context, sides ...*contestant) error {
	return b.inTurns(ctx, sides, func(side *contestant, round int) error { return side.takeTurn(ctx, round) })
}

// inTurns thaws each side for one turn in every round.
func (b *bench) inTurns(ctx context.Context, sides []*contestant, turn func(side *contestant, round int) error) error {
	for round := range b.rounds {
		for _, side := range alternate(round, sides) {
			b.progress.Printf("round %d of %d: %s", round+1, b.rounds, side.name())
			if err := side.thaw(ctx); err != nil {
				return err
			}
			if err := errors.Join(turn(side, round), side.freeze()); err != nil {
				return err
			}
		}
	}
	return nil
}

// alternate reverses the order in every other round.
func alternate[T any](round int, order []T) []T {
	order = slices.Clone(order)
	if round%2 == 1 {
		slices.Reverse(order)
	}
	return order
}

func (c *contestant) takeTurn(ctx context.Context, round int) error {
	for i, w := range alternate(round, c.workloads) {
		for j, route := range alternate(round, c.routes()) {
			// No run repeats the keys of an earlier one, which would be in a cache.
			m, err := c.measure(ctx, w, route, uint64(round<<32|i<<16|j))
			if err != nil {
				return fmt.Errorf("%s, %s with %s: %w", w.name, c.name(), route, err)
			}
			c.runs[event{w.name, route}] = append(c.runs[event{w.name, route}], m)
		}
	}
	return nil
}

func (c *contestant) measure(ctx context.Context, w workload, route route, seed uint64) (m measurement, err error) {
	members := c.members
	if route == leaderOnly {
		leader, _, err := c.roles(ctx)
		if err != nil {
			return m, err
		}
		members = []*member{leader}
	}
	err = c.using(members, func(client conn) (err error) {
		m, err = w.run(ctx, client, seed)
		return err
	})
	return m, err
}

// record is what one route achieved at one workload over all rounds.
type record struct {
	route          route
	rate, p50, p99 samples
}

// best returns the record with the highest median rate.
func (c *contestant) best(w workload) (best record) {
	for _, route := range c.routes() {
		r := record{route: route}
		for _, m := range c.runs[event{w.name, route}] {
			r.rate, r.p50, r.p99 = append(r.rate, m.rate), append(r.p50, m.p50), append(r.p99, m.p99)
		}
		if best.rate == nil || r.rate.median() > best.rate.median() {
			best = r
		}
	}
	return best
}
