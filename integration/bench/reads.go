package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"

	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

// replicaBatch is how many reads of a replica are timed together, since reading
// the clock costs a good part of one.
const replicaBatch = 1000

// reads gets random keys: linearizably, and from a replica in memory.
func reads(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	c, err := b.newContest(ctx, etcd{}, d)
	if err != nil {
		return err
	}
	nearby := b.replicaReads(c.ours.cluster, d)
	c.ours.workloads = []workload{nearby}
	outcomes, err := c.play(ctx, r, b.randomReads(d, manyCallers))
	if err != nil {
		return err
	}
	remote := outcomes[0].rate
	r.timesEtcd(remote, 5)
	r.timesEtcd(r.add(nearby.name, nearby.unit, c.ours.best(nearby).rate, remote.Etcd), 100)
	r.note("A replica may be stale. Beside it are etcd's linearizable reads.")
	return nil
}

func (b *bench) randomReads(d dataset, callers int) workload {
	run := func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		return b.drive(ctx, callers, seed, func(ctx context.Context, random *rand.Rand) error {
			return d.whole(c.get(ctx, d.key(random.IntN(d.keys))))
		})
	}
	return workload{fmt.Sprintf("reads, %d at once", callers), "calls/s", run}
}

// whole fails unless a read succeeded with a value of the right size.
func (d dataset) whole(value []byte, err error) error {
	if err == nil && len(value) != d.valueSize {
		return fmt.Errorf("read %d bytes, not %d", len(value), d.valueSize)
	}
	return err
}

func (b *bench) replicaReads(c *cluster, d dataset) workload {
	run := func(ctx context.Context, _ conn, seed uint64) (m measurement, err error) {
		source, err := client.Dial(client.Options{Endpoints: endpoints(c.members)})
		if err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, source.Close()) }()
		held, err := replica.Open(source, d.span(), replica.Options{})
		if err != nil {
			return m, err
		}
		defer func() { err = errors.Join(err, held.Close()) }()
		if err := await(ctx, held.Ready); err != nil {
			return m, err
		}
		m, err = b.drive(ctx, runtime.GOMAXPROCS(0), seed, func(_ context.Context, random *rand.Rand) error {
			for range replicaBatch {
				item, err := held.Get(d.key(random.IntN(d.keys)))
				if err := d.whole(item.Value, err); err != nil {
					return err
				}
			}
			return nil
		})
		return measurement{rate: m.rate * replicaBatch}, err
	}
	return workload{"reads from a replica in memory", "calls/s", run}
}
