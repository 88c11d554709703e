package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"
)

const (
	// A period is a minute at full scale.
	sustainedPeriods = 10
	// The defaults of --history-size and --raft-log-size, which shrink with the run.
	defaultHistorySize = 1 << 30
	defaultLogSize     = 256 << 20
)

// upkeep is what shows of a cluster's background work at one time.
type upkeep struct {
	// horizon is the highest LSN that was trimmed away.
	horizon uint64
	logCuts int
	// tables are Pebble's files, which only a compaction removes.
	tables []string
}

// sustained writes for ten minutes, and shows that in the last five history was
// being trimmed, the log cut and tables compacted.
func sustained(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	flags := []string{"--log-level=debug"}
	if b.scale < 1 {
		flags = append(flags, fmt.Sprint("--history-size=", b.scaled(defaultHistorySize, 1<<20)), fmt.Sprint("--raft-log-size=", b.scaled(defaultLogSize, 1<<20)))
	}
	c, err := b.startCluster(ctx, b.ours(flags...), nil)
	if err != nil {
		return err
	}
	if _, err := b.fill(ctx, c, d, leasedRanges); err != nil {
		return err
	}
	writer, err := dialRangestore(endpoints(c.members))
	if err != nil {
		return err
	}
	b.atEnd(writer.Close)
	if err := writer.own(ctx, d.parts(leasedRanges)); err != nil {
		return err
	}

	period := options{duration: max(time.Duration(b.scale*float64(time.Minute)), time.Second/2)}
	r.note("%d periods of %v, with %d callers and the flags %v.", sustainedPeriods, period.duration, manyCallers, flags)
	var rates, p99s samples
	var before upkeep
	var lateTrimmed, lateCuts, lateCompacted float64
	for i := range sustainedPeriods {
		m, err := period.drive(ctx, manyCallers, uint64(i), d.writeAny(writer))
		if err != nil {
			return err
		}
		after, err := upkeepOf(ctx, c, writer, d)
		if err != nil {
			return err
		}
		trimmed, cuts := after.horizon-before.horizon, after.logCuts-before.logCuts
		compacted := len(slices.DeleteFunc(before.tables, func(table string) bool { return slices.Contains(after.tables, table) }))
		r.note("period %d: %.0f writes/s, p99 %.0f ms; LSNs trimmed: %d, log cuts: %d, tables compacted away: %d", i+1, m.rate, m.p99, trimmed, cuts, compacted)
		b.progress.Print(r.Notes[len(r.Notes)-1])
		if i >= sustainedPeriods/2 {
			lateTrimmed += float64(trimmed)
			lateCuts += float64(cuts)
			lateCompacted += float64(compacted)
		}
		rates, p99s, before = append(rates, m.rate), append(p99s, m.p99), after
	}
	r.add("writes in each period", "calls/s", rates, nil)
	r.add("writes in the second half", "calls/s", rates[sustainedPeriods/2:], nil)
	r.add("p99 in the second half", "ms", p99s[sustainedPeriods/2:], nil)
	r.atLeast("LSNs trimmed in the second half", lateTrimmed, 1)
	r.atLeast("log cuts in the second half", lateCuts, 1)
	r.atLeast("tables compacted away in the second half", lateCompacted, 1)
	return addFinalUsage(ctx, c, r)
}

func upkeepOf(ctx context.Context, c *cluster, store *rangestoreConn, d dataset) (u upkeep, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	ranges, err := store.client.Ranges(ctx, d.span())
	if err != nil {
		return u, err
	}
	for _, r := range ranges {
		u.horizon = max(u.horizon, r.Horizon)
	}
	for _, m := range c.members {
		tables, err := filepath.Glob(filepath.Join(m.dir, "*", "*.sst"))
		if err != nil {
			return u, err
		}
		u.tables = append(u.tables, tables...)
	}
	u.logCuts, err = c.countLogged("cut the log")
	return u, err
}

func addFinalUsage(ctx context.Context, c *cluster, r *report) error {
	memory, err := c.peakMemory()
	if err != nil {
		return err
	}
	r.add("peak memory of each node", "MB", memory, nil)
	r.atMost("peak memory of any node in MB", slices.Max(memory), nodeMemory)
	if err := c.freeze(); err != nil {
		return err
	}
	disk, err := c.diskUse()
	if err == nil {
		r.add("disk use of each node", "MB", disk, nil)
	}
	return errors.Join(err, c.thaw(ctx)) // so that the session can end
}
