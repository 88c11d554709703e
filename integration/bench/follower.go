package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

const (
	missedChanges   = 10
	resumesPerRound = 3
	// timingNoise is how far apart two medians may be and still count as equal.
	timingNoise = 1.25
)

// follower is a stopped replica of a range of its own.
type follower struct {
	name, dir string
	data      dataset
	// lsn is where it stopped, and missed what has changed in its range since.
	lsn    uint64
	missed versions

	times, kilobytes samples
}

// neighbourhood is a store of followed ranges, and one busy range that nobody follows.
type neighbourhood struct {
	writer *rangestoreConn
	busy   dataset
	// Followers reach the store through traffic's relay at endpoint.
	traffic  *meter
	endpoint string
}

// followerResume times three followers that each missed ten changes: among few
// changes elsewhere, among many, and among many with a split and a merge.
func followerResume(ctx context.Context, b *bench, r *report) error {
	followed := dataset{keys: 3 * b.scaled(100_000, 2000), valueSize: bulkValue}
	many := b.scaled(1_000_000, 20_000)
	few := many / 100
	var followers []*follower
	for i, name := range []string{fmt.Sprint(few, " elsewhere"), fmt.Sprint(many, " elsewhere"), fmt.Sprint(many, " elsewhere, split and merged")} {
		dir := filepath.Join(b.scratch, fmt.Sprint("replica", i))
		followers = append(followers, &follower{name: name, dir: dir, data: followed.parts(3)[i], missed: versions{}})
	}
	brief, long, reshaped := followers[0], followers[1], followers[2]
	history := fmt.Sprintf("--history-size=%.0f", brief.data.megabytes()*megabyte/4)
	r.note("Each follower holds a range of %.0f MB and misses %d changes. The store runs with %s.", brief.data.megabytes(), missedChanges, history)

	n, err := b.newNeighbourhood(ctx, b.ours(history), followed, len(followers))
	if err != nil {
		return err
	}
	b.progress.Printf("filling the replicas, and writing %d keys elsewhere", many)
	if err := errors.Join(n.fill(ctx, long), n.fill(ctx, reshaped)); err != nil {
		return err
	}
	middle := reshaped.data.key(reshaped.data.keys / 2)
	for step := range missedChanges {
		err := n.write(ctx, (many-few)/missedChanges, long, reshaped)
		switch {
		case err != nil:
		case step == missedChanges/3:
			err = n.writer.client.Split(ctx, middle)
		case step == 2*missedChanges/3:
			err = n.writer.client.Merge(ctx, middle)
		}
		if err != nil {
			return err
		}
	}
	if err := n.fill(ctx, brief); err != nil {
		return err
	}
	for range missedChanges {
		if err := n.write(ctx, few/missedChanges, brief); err != nil {
			return err
		}
	}
	if err := n.awaitTrim(ctx, reshaped.lsn); err != nil {
		return err
	}

	b.progress.Print("resuming")
	for round := range resumesPerRound * b.rounds {
		for _, f := range alternate(round, followers) {
			if err := n.resume(ctx, f); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
	}
	for _, f := range followers {
		r.add(f.name+", traffic", "KB", f.kilobytes, nil)
		r.add(f.name+", time", "ms", f.times, nil)
	}
	for _, f := range []*follower{long, reshaped} {
		r.atMost(f.name+", most traffic in KB", slices.Max(f.kilobytes), 100)
		r.atMost(f.name+", time over that with "+brief.name, f.times.median()/brief.times.median(), timingNoise)
	}
	return nil
}

func (b *bench) newNeighbourhood(ctx context.Context, s rangestore, followed dataset, ranges int) (*neighbourhood, error) {
	n := &neighbourhood{busy: b.standardData(), traffic: b.newMeter()}
	n.busy.first = followed.keys
	c, err := b.startCluster(ctx, s, nil)
	if err != nil {
		return nil, err
	}
	if n.writer, err = dialRangestore(endpoints(c.members)); err != nil {
		return nil, err
	}
	b.atEnd(n.writer.Close)
	if err := n.writer.split(ctx, []dataset{followed, n.busy}); err != nil {
		return nil, err
	}
	if _, err := b.fill(ctx, c, followed, ranges); err != nil {
		return nil, err
	}
	n.endpoint, err = n.traffic.relay(c.members[0].clientAddr)
	return n, err
}

// write makes so many puts in the busy range, and then one in each follower's.
func (n *neighbourhood) write(ctx context.Context, elsewhere int, followers ...*follower) error {
	err := each(ctx, manyCallers, elsewhere, func(ctx context.Context, i int) error {
		return n.writer.put(ctx, n.busy.key(i%n.busy.keys), n.busy.value(i, 0))
	})
	if err != nil {
		return err
	}
	for _, f := range followers {
		// Changes go to either half by turns, so both sides of a split get some.
		i := len(f.missed) + len(f.missed)%2*f.data.keys/2
		f.missed[i] = 1
		if err := n.writer.put(ctx, f.data.key(i), f.data.value(i, f.missed[i])); err != nil {
			return err
		}
	}
	return nil
}

// awaitTrim waits until the busy range's history no longer reaches back to lsn.
func (n *neighbourhood) awaitTrim(ctx context.Context, lsn uint64) error {
	return await(ctx, func(ctx context.Context) error {
		ranges, err := n.writer.client.Ranges(ctx, n.busy.span())
		if err == nil && ranges[0].Horizon <= lsn {
			return fmt.Errorf("the busy range is trimmed to LSN %d, which is not past %d", ranges[0].Horizon, lsn)
		}
		return err
	})
}

// fill gives a follower its first copy.
func (n *neighbourhood) fill(ctx context.Context, f *follower) error {
	return n.follow(ctx, f.dir, f.data, func(current *replica.Replica) error {
		f.lsn = current.LSN()
		return nil
	})
}

// resume measures a copy of the follower's directory, so that it can be done again.
func (n *neighbourhood) resume(ctx context.Context, f *follower) error {
	dir := f.dir + "-resumed"
	if err := os.CopyFS(dir, os.DirFS(f.dir)); err != nil {
		return err
	}
	syscall.Sync() // or the replica's first sync would pay for the copy
	n.traffic.bytes.Store(0)
	began := time.Now()
	err := n.follow(ctx, dir, f.data, func(current *replica.Replica) error {
		f.times = append(f.times, milliseconds(time.Since(began)))
		return f.data.check(current.Scan(f.data.span()), f.missed)
	})
	f.kilobytes = append(f.kilobytes, float64(n.traffic.bytes.Load())/kilobyte)
	return errors.Join(err, os.RemoveAll(dir))
}

// follow opens a replica on a new connection, and calls use once it is current.
func (n *neighbourhood) follow(ctx context.Context, dir string, d dataset, use func(*replica.Replica) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	source, err := client.Dial(client.Options{Endpoints: []string{n.endpoint}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, source.Close()) }()
	local, err := replica.Open(source, d.span(), replica.Options{Dir: dir})
	if err != nil {
		return err
	}
	if err = local.WaitCurrent(ctx); err == nil {
		err = use(local)
	}
	return errors.Join(err, local.Close())
}
