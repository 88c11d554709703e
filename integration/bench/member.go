package main

import (
	"context"
	"fmt"
	"time"
)

const (
	storeRanges = 100
	// etcdKeptEntries is safely more Raft log than etcd keeps by default: 5,000
	// entries behind a snapshot that it takes every 100.
	etcdKeptEntries = 6000
	// truncationPause gives a leader time to give an absent member up and cut its
	// log, which does not show from outside until the member is back.
	truncationPause = 5 * time.Second
	// trailingTraffic is how long bytes are still counted after the member is ready.
	trailingTraffic = time.Second
)

// memberCatchUp counts the bytes that it takes to bring up a member which missed
// 1% of the store, and is behind the Raft log.
func memberCatchUp(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: b.scaled(1_000_000, 30_000), valueSize: bulkValue}
	ranges := d.parts(storeRanges)
	var missed []int // every other key of two ranges
	for _, part := range []dataset{ranges[storeRanges/3], ranges[2*storeRanges/3]} {
		for i := 0; i < part.keys; i += 2 {
			missed = append(missed, part.first+i)
		}
	}
	changed := d.slice(0, len(missed)).megabytes()
	r.note("%d puts, %s MB, are missed in 2 of the %d ranges of %.0f MB.", len(missed), number(changed), storeRanges, d.megabytes())

	logSize := fmt.Sprintf("--raft-log-size=%.0f", changed*megabyte/10)
	rival, etcdLog := etcd{bigQuota}, "its default settings"
	if len(missed) < etcdKeptEntries {
		etcdLog = fmt.Sprint("--snapshot-catchup-entries=", len(missed)/10)
		rival = append(rival, etcdLog)
	}
	r.note("rangestore truncates its log by %s, and etcd by %s. %s", logSize, etcdLog, bigQuotaNote)

	ours, err := b.catchUp(ctx, b.ours(logSize), d, missed)
	if err != nil {
		return err
	}
	theirs, err := b.catchUp(ctx, rival, d, missed)
	if err != nil {
		return err
	}
	r.add("traffic between all members", "MB", samples{ours.megabytes}, samples{theirs.megabytes})
	r.add("start to ready", "ms", samples{milliseconds(ours.took)}, samples{milliseconds(theirs.took)})
	r.add("peak memory of each node", "MB", ours.memory, theirs.memory)
	r.atMost("traffic in MB", ours.megabytes, 2*changed+1)
	return nil
}

type catchUpCost struct {
	megabytes float64
	took      time.Duration
	memory    samples
}

// catchUp counts all traffic between members. Counting only at the member's own
// port would miss what comes over the connections that it dials.
func (b *bench) catchUp(ctx context.Context, s stack, d dataset, missed []int) (cost catchUpCost, err error) {
	traffic := b.newMeter()
	c, err := b.startCluster(ctx, s, traffic)
	if err != nil {
		return cost, err
	}
	if _, err := b.fill(ctx, c, d, storeRanges); err != nil {
		return cost, err
	}
	absent, want, err := leaveBehind(ctx, c, d, missed)
	if err != nil {
		return cost, err
	}
	transfersBefore, err := c.countLogged(s.transferMessage())
	if err != nil {
		return cost, err
	}

	b.progress.Printf("starting %s %s again", s.name(), absent.name)
	traffic.bytes.Store(0)
	if cost.took, err = c.timeStart(ctx, absent); err != nil {
		return cost, err
	}
	if err := sleep(ctx, trailingTraffic); err != nil {
		return cost, err
	}
	cost.megabytes = float64(traffic.bytes.Load()) / megabyte
	if cost.memory, err = c.peakMemory(); err != nil {
		return cost, err
	}

	transfers, err := c.countLogged(s.transferMessage())
	if err != nil {
		return cost, err
	}
	if transfers == transfersBefore {
		return cost, fmt.Errorf("%s %s was not behind the Raft log: nobody logged %s", s.name(), absent.name, s.transferMessage())
	}
	if err := c.checkMember(ctx, absent, d, want); err != nil {
		return cost, err
	}
	return cost, c.kill()
}

// leaveBehind stops a member that does not lead, and overwrites keys without it.
func leaveBehind(ctx context.Context, c *cluster, d dataset, keys []int) (*member, versions, error) {
	const callers = 64
	leader, others, err := c.roles(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := c.stop(ctx, others[0]); err != nil {
		return nil, nil, err
	}
	want := versions{}
	for _, i := range keys {
		want[i] = 1
	}
	err = c.using([]*member{leader}, func(client conn) error {
		return each(ctx, callers, len(keys), func(ctx context.Context, n int) error {
			return client.put(ctx, d.key(keys[n]), d.value(keys[n], want[keys[n]]))
		})
	})
	if err != nil {
		return nil, nil, err
	}
	return others[0], want, sleep(ctx, truncationPause)
}
