package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/store/owner"
)

const (
	spreadInstances = 20
	// spreadTTL is store/owner's default, and a session is renewed three times in one.
	spreadTTL       = 10 * time.Second
	renewalInterval = spreadTTL / 3
	restSeconds     = 20
	// leastRestSeconds still holds a renewal of every session.
	leastRestSeconds = 4
)

// spread times how long a new group takes to share many ranges, and then measures
// what it costs while nobody calls it.
func spread(ctx context.Context, b *bench, r *report) error {
	ranges := b.scaled(10_000, spreadInstances)
	g, err := b.newGroup(ctx, owner.Options{Ranges: ranges, TTL: spreadTTL}, dataset{})
	if err != nil {
		return err
	}
	b.progress.Printf("starting %d instances for %d ranges", spreadInstances, ranges)
	began := time.Now()
	if err := g.startAll(ctx, spreadInstances); err != nil {
		return err
	}
	settled := time.Since(began).Seconds()
	r.add(fmt.Sprintf("until %d instances share %d ranges", spreadInstances, ranges), "s", samples{settled}, nil)
	r.atMost("time to settle in s", settled, 30)

	b.progress.Print("watching the group at rest")
	if err := g.awaitRest(ctx); err != nil {
		return err
	}
	began = time.Now()
	before, err := g.spent(ctx)
	if err != nil {
		return err
	}
	if err := sleep(ctx, time.Duration(b.scaled(restSeconds, leastRestSeconds))*time.Second); err != nil {
		return err
	}
	after, err := g.spent(ctx)
	if err != nil {
		return err
	}
	rest := time.Since(began)
	perSecond := func(x float64) samples { return samples{x / rest.Seconds()} }
	entries, lsns := float64(after.entries-before.entries), float64(after.lsn-before.lsn)
	if entries == 0 {
		return errors.New("the members' log indexes do not even show the renewals")
	}
	r.add("log entries at rest", "/s", perSecond(entries), nil)
	r.add("renewals due", "/s", samples{spreadInstances / renewalInterval.Seconds()}, nil)
	r.add("LSNs at rest", "/s", perSecond(lsns), nil)
	r.add("CPU of all nodes at rest", "ms/s", perSecond(milliseconds(after.nodes-before.nodes)), nil)
	r.add("CPU of all instances at rest", "ms/s", perSecond(milliseconds(after.instances-before.instances)), nil)
	// A window can catch one renewal more than it has whole intervals.
	r.atMost(fmt.Sprintf("log entries in %.0f s of rest", rest.Seconds()), entries, float64(spreadInstances*(rest/renewalInterval+1)))
	r.atMost("LSNs at rest", lsns, 0)
	return errors.Join(g.balanced(), g.writeEverywhere(ctx))
}

// spending is what a group and its cluster have used since they started.
type spending struct {
	entries, lsn     uint64
	nodes, instances time.Duration
}

func (g *group) spent(ctx context.Context) (spending, error) {
	status, err := g.client.Status(ctx)
	s := spending{lsn: status.LSN}
	for _, m := range status.Members {
		s.entries = max(s.entries, m.LogIndex)
	}
	nodes, failure := g.cluster.cpuTime()
	s.nodes, err = nodes, errors.Join(err, failure)
	for _, p := range g.instances {
		used, failure := cpuTime(p.Pid())
		s.instances, err = s.instances+used, errors.Join(err, failure)
	}
	return s, err
}
