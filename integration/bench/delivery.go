package main

import (
	"context"
	"time"
)

const (
	deliveriesPerRound = 100
	// deliveryPause lets the cluster fall idle between puts.
	deliveryPause = 5 * time.Millisecond
)

// delays are milliseconds until a watcher had a put: from the call, and from
// its return. The second is negative if the watcher had it first.
type delays struct{ sinceCall, sinceAck samples }

// delivery times single puts to a follower and to an etcd watcher, on the leader
// and on another member.
func delivery(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: deliveriesPerRound, valueSize: smallValue}
	c, err := b.newContest(ctx, etcd{}, d)
	if err != nil {
		return err
	}
	places := []string{"on the leader", "on another member"}
	medians := map[*contestant][]delays{c.ours: make([]delays, len(places)), c.etcd: make([]delays, len(places))}
	err = b.inTurns(ctx, []*contestant{c.ours, c.etcd}, func(side *contestant, _ int) error {
		leader, others, err := side.roles(ctx)
		if err != nil {
			return err
		}
		for place, watched := range []*member{leader, others[0]} {
			round, err := side.deliver(ctx, d, leader, watched)
			if err != nil {
				return err
			}
			all := &medians[side][place]
			all.sinceCall = append(all.sinceCall, round.sinceCall.median())
			all.sinceAck = append(all.sinceAck, round.sinceAck.median())
		}
		return nil
	})
	if err != nil {
		return err
	}
	for place, name := range places {
		ours, etcd := medians[c.ours][place], medians[c.etcd][place]
		r.add("call to follower, "+name, "ms", ours.sinceCall, etcd.sinceCall)
		f := r.add("commit to follower, "+name, "ms", ours.sinceAck, etcd.sinceAck)
		r.atMost(f.Name+", in ms", f.Ours.median(), f.Etcd.median())
	}
	r.note("A commit is timed by the put's return. A negative time means that the follower heard first.")
	return nil
}

// deliver puts each key of d through the leader, once the last has been seen.
func (c *cluster) deliver(ctx context.Context, d dataset, leader, watched *member) (took delays, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	arrivals := make(chan time.Time, d.keys)
	arrived := func(int) { arrivals <- time.Now() }
	err = c.using([]*member{leader}, func(writer conn) error {
		if err := writer.own(ctx, d.parts(leasedRanges)); err != nil {
			return err
		}
		return c.watching(ctx, []*member{watched}, []dataset{d}, arrived, func(ctx context.Context) error {
			for i := range d.keys {
				if err := sleep(ctx, deliveryPause); err != nil {
					return err
				}
				called := time.Now()
				if err := writer.put(ctx, d.key(i), d.value(i, 1)); err != nil {
					return err
				}
				acknowledged := time.Now()
				seen, err := receive(ctx, arrivals)
				if err != nil {
					return err
				}
				took.sinceCall = append(took.sinceCall, milliseconds(seen.Sub(called)))
				took.sinceAck = append(took.sinceAck, milliseconds(seen.Sub(acknowledged)))
			}
			return nil
		})
	})
	return took, err
}
