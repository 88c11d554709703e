package main

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/pipeline/sqlite"
)

// backlog writes as fast as the cluster allows while a pipeline is stopped, and
// then times how long that pipeline takes to put those writes into SQLite.
func backlog(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	cluster, err := b.startCluster(ctx, b.ours(), nil)
	if err != nil {
		return err
	}
	if _, err := b.fill(ctx, cluster, d, leasedRanges); err != nil {
		return err
	}
	c, err := dialRangestore(endpoints(cluster.members))
	if err != nil {
		return err
	}
	b.atEnd(c.Close)
	m := &mirror{client: c.client, data: d, path: filepath.Join(b.scratch, "mirror.db")}
	if m.db, err = sql.Open("sqlite", m.path+"?_pragma=busy_timeout(5000)"); err != nil {
		return err
	}
	b.atEnd(m.db.Close)
	if err := c.own(ctx, d.parts(leasedRanges)); err != nil {
		return err
	}
	if _, _, err := m.drain(ctx, c); err != nil {
		return fmt.Errorf("the first copy: %w", err)
	}

	writes := b.scaled(200_000, 4*manyCallers)
	var written, drained samples
	for round := range b.rounds {
		b.progress.Printf("round %d: writing and draining %d transactions", round+1, writes)
		began := time.Now()
		err := each(ctx, manyCallers, writes, func(ctx context.Context, n int) error {
			i := n * keyStride % d.keys
			return c.put(ctx, d.key(i), d.value(i, uint64(round*writes+n+1)))
		})
		if err != nil {
			return err
		}
		written = append(written, float64(writes)/time.Since(began).Seconds())
		took, changes, err := m.drain(ctx, c)
		if err != nil {
			return err
		}
		if changes != writes+1 {
			return fmt.Errorf("the pipeline carried %d changes from history, not %d", changes, writes+1)
		}
		drained = append(drained, float64(writes)/took.Seconds())
		if err := m.check(ctx); err != nil {
			return err
		}
	}
	r.add(fmt.Sprintf("writes, %d at once", manyCallers), "calls/s", written, nil)
	r.add("the same writes, into SQLite", "changes/s", drained, nil)
	r.note("After each round of %d writes, the table equalled the span.", writes)
	r.atLeast("draining, over writing", drained.median()/written.median(), 1)
	return nil
}

// keyStride scatters consecutive writes over all ranges, and repeats no key before
// it has been to each, so the table cannot save work by joining writes.
const keyStride = 38_197

// mirror is a pipeline from a data set into a table of SQLite.
type mirror struct {
	client *client.Client
	data   dataset
	path   string
	db     *sql.DB
}

// drain makes one more write, and runs the pipeline until a checkpoint has it. It
// returns how long a reader waited for that write, and how many changes came
// from history rather than from an image.
func (m *mirror) drain(ctx context.Context, c conn) (took time.Duration, changes int, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key := m.data.key(0)
	if err := c.put(ctx, key, m.data.value(0, 0)); err != nil {
		return 0, 0, err
	}
	last, err := m.client.Get(ctx, key)
	if err != nil {
		return 0, 0, err
	}
	in, err := span.NewInput(m.client, m.data.span(), span.InputOptions{})
	if err != nil {
		return 0, 0, err
	}
	table, err := sqlite.NewOutput(m.path, sqlite.Options{})
	if err != nil {
		return 0, 0, err
	}
	out := &countedOutput{Output: table, until: last.ModLSN, checkpointed: make(chan struct{}, 1)}

	began := time.Now()
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error {
		return pipeline.Run(running, m.client, pipeline.Options{
			Name: "mirror", Inputs: map[string]pipeline.Input{"span": in}, Outputs: map[string]pipeline.Output{"table": out},
		})
	})
	err = await(running, func(ctx context.Context) error {
		if !out.written.Load() {
			return errors.New("the pipeline has not reached the last write")
		}
		return m.db.QueryRowContext(ctx, "SELECT 1 FROM mirror WHERE key = $1 AND mod_lsn = $2", key, last.ModLSN).Scan(new(int))
	})
	took = time.Since(began)
	select {
	case <-out.checkpointed:
	case <-running.Done():
		err = errors.Join(err, running.Err())
	}
	cancel()
	if ended := group.Wait(); !errors.Is(ended, context.Canceled) {
		err = errors.Join(err, ended)
	}
	return took, out.changes, err
}

// countedOutput watches for the item at a position, and for the checkpoint after it.
type countedOutput struct {
	pipeline.Output
	until        uint64
	changes      int
	written      atomic.Bool
	checkpointed chan struct{}
}

func (o *countedOutput) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	done, err := o.Output.WriteBatch(ctx, batch)
	if !done || err != nil {
		return done, err
	}
	for _, item := range batch.Items {
		if !item.Partial {
			o.changes += len(item.Changes)
			if item.Position >= o.until {
				o.written.Store(true)
			}
		}
	}
	return true, nil
}

func (o *countedOutput) Checkpointed(ctx context.Context, epoch uint64) error {
	if o.written.Load() && len(o.checkpointed) == 0 {
		o.checkpointed <- struct{}{}
	}
	return o.Output.Checkpointed(ctx, epoch)
}

// check fails unless the table has exactly the span's keys, values and LSNs.
func (m *mirror) check(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	rows, err := m.db.QueryContext(ctx, "SELECT key, value, mod_lsn FROM mirror ORDER BY key")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Err(), rows.Close()) }()
	for want, err := range m.client.Scan(ctx, m.data.span()) {
		var got kv.Item
		if err == nil && rows.Next() {
			err = rows.Scan(&got.Key, &got.Value, &got.ModLSN)
		}
		if err != nil {
			return err
		}
		if !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) || got.ModLSN != want.ModLSN {
			return fmt.Errorf("the table does not hold %q as of LSN %d", want.Key, want.ModLSN)
		}
	}
	if rows.Next() {
		return errors.New("the table has more rows than the span has keys")
	}
	return nil
}
