package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"
)

const (
	scanPieces = 10
	// scanAllowance is how many more megabytes one whole scan may take than its
	// pieces did: a quarter of the keys and values.
	scanAllowance = 68
	// Memory is sampled once in so many keys.
	scanSampling = 1000
)

// etcdLeader is etcd by one route, which is enough for a single stream.
type etcdLeader struct{ etcd }

func (etcdLeader) routes() []route { return []route{leaderOnly} }

// scan reads a million keys in one call, and shows what they take on disk.
func scan(ctx context.Context, b *bench, r *report) error {
	d := dataset{keys: b.scaled(1_000_000, 1000), valueSize: smallValue}
	c, err := b.newContest(ctx, etcdLeader{}, d)
	if err != nil {
		return err
	}
	r.note("%d keys, %.0f MB, each written once.", d.keys, d.megabytes())
	outcomes, err := c.play(ctx, r, fullScan(d))
	if err != nil {
		return err
	}
	r.timesEtcd(outcomes[0].rate, 2)
	if _, err := c.addUsage(r, "disk use of each node", (*cluster).diskUse); err != nil {
		return err
	}
	if _, err := c.addUsage(r, "peak memory of each node", (*cluster).peakMemory); err != nil {
		return err
	}
	if err := c.ours.thaw(ctx); err != nil {
		return err
	}
	return addScanMemory(ctx, c.ours.cluster, d, r)
}

func fullScan(d dataset) workload {
	return workload{"scan", "keys/s", func(ctx context.Context, c conn, _ uint64) (measurement, error) {
		began := time.Now()
		err := d.scan(ctx, c, linearizable, func() error { return nil })
		return measurement{rate: float64(d.keys) / time.Since(began).Seconds()}, err
	}}
}

// scan fails unless it finds as many whole values as d has. It calls sample at
// the first key and at intervals.
func (d dataset) scan(ctx context.Context, c conn, level consistency, sample func() error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var found int
	for item, err := range c.scan(ctx, d.span(), level) {
		if err = d.whole(item.Value, err); err == nil && found%scanSampling == 0 {
			err = sample()
		}
		if err != nil {
			return err
		}
		found++
	}
	if found != d.keys {
		return fmt.Errorf("scanned %d keys, not %d", found, d.keys)
	}
	return nil
}

// addScanMemory compares one scan with ten that cover the same keys, and so fill
// the same caches. The member is restarted first, since memory left over from
// loading would hide what a scan takes.
func addScanMemory(ctx context.Context, c *cluster, d dataset, r *report) error {
	_, others, err := c.roles(ctx)
	if err != nil {
		return err
	}
	m := others[0]
	if err := c.stop(ctx, m); err != nil {
		return err
	}
	if _, err := c.timeStart(ctx, m); err != nil {
		return err
	}
	debug.FreeOSMemory()
	return c.using([]*member{m}, func(client conn) error {
		pieces, err := peaksOfScans(ctx, client, m, d.parts(scanPieces))
		if err != nil {
			return err
		}
		whole, err := peaksOfScans(ctx, client, m, []dataset{d})
		if err != nil {
			return err
		}
		for _, who := range []string{"node", "client"} {
			r.add(fmt.Sprintf("%s's memory, scanning in %d pieces", who, scanPieces), "MB", samples{pieces[who]}, nil)
			r.add(who+"'s memory, scanning at once", "MB", samples{whole[who]}, nil)
			r.atMost(who+"'s added memory in MB for a scan ten times as long", whole[who]-pieces[who], scanAllowance)
		}
		return nil
	})
}

// peaksOfScans returns the most megabytes that the node and the client held.
func peaksOfScans(ctx context.Context, c conn, m *member, parts []dataset) (map[string]float64, error) {
	pids, peaks := map[string]int{"node": m.process.Pid(), "client": os.Getpid()}, map[string]float64{}
	sample := func() (err error) {
		for who, pid := range pids {
			size, failure := anonymousMemory(pid)
			peaks[who], err = max(peaks[who], float64(size)/megabyte), errors.Join(err, failure)
		}
		return err
	}
	for _, part := range parts {
		if err := part.scan(ctx, c, local, sample); err != nil {
			return nil, err
		}
	}
	return peaks, nil
}
