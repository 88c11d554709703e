package table

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/store/pipeline"
)

const defaultTimeout = time.Minute

// Options are those of the public packages.
type Options struct {
	Table     string
	ValueType ValueType
	Timeout   time.Duration
}

type output struct {
	db   Database
	opts Options

	table string
	claim claim
	pool  *sql.DB
	// conn is nil before Recover and after any error. Transactions are plain
	// statements on it, because a sql.Tx would end with the context of one call.
	conn *sql.Conn
	// held is what the table has committed.
	held positions
	// tx is open between calls only during a run of partial items.
	tx *transaction
}

type checkpoint struct {
	Format    int       `json:"format"`
	Table     string    `json:"table"`
	Positions positions `json:"positions"`
}

// NewOutput returns an output that writes to a table of db.
func NewOutput(db Database, opts Options) (pipeline.Output, error) {
	opts.ValueType = cmp.Or(opts.ValueType, Bytes)
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	if t := opts.ValueType; t != Bytes && t != Text && t != JSON {
		return nil, fmt.Errorf("value type %q is not bytes, text or json", t)
	}
	if opts.Timeout < 0 {
		return nil, fmt.Errorf("timeout %v is negative", opts.Timeout)
	}
	if opts.Table != "" {
		if err := checkName(db, opts.Table); err != nil {
			return nil, err
		}
	}
	return &output{db: db, opts: opts}, nil
}

func (o *output) Start(_ context.Context, env pipeline.Env) error {
	o.table = cmp.Or(o.opts.Table, env.Pipeline)
	o.claim = claim{format: format, pipeline: env.Pipeline, id: env.ID, output: env.Name, values: o.opts.ValueType}
	return pipeline.Permanent(checkName(o.db, o.table))
}

func (o *output) Stop(context.Context) error { return o.disconnect() }

// disconnect also rolls back an open transaction.
func (o *output) disconnect() error {
	var err error
	if o.conn != nil {
		if err = o.conn.Close(); errors.Is(err, sql.ErrConnDone) {
			err = nil
		}
	}
	if o.pool != nil {
		err = errors.Join(err, o.pool.Close())
	}
	o.pool, o.conn, o.tx = nil, nil, nil
	return err
}

// fail gives up the connection, so that no lock is held and nothing more is written.
func (o *output) fail(err error) error {
	if err == nil {
		return nil
	}
	if o.db.Permanent(err) {
		err = pipeline.Permanent(err)
	}
	return fmt.Errorf("table %q: %w", o.table, errors.Join(err, o.disconnect()))
}

func (o *output) Recover(ctx context.Context, replicaVersion uint64, stored []byte) error {
	o.claim.replicaVersion = replicaVersion
	return o.fail(o.connect(ctx, stored))
}

func (o *output) connect(ctx context.Context, stored []byte) (err error) {
	var from checkpoint
	if len(stored) > 0 {
		switch err := json.Unmarshal(stored, &from); {
		case from.Format > format:
			return refuse("the checkpoint has format %d, and this release reads up to %d", from.Format, format)
		case err != nil || from.Table == "":
			return refuse("the checkpoint is not that of a table")
		case from.Table != o.table:
			return refuse("the checkpoint is that of table %q", from.Table)
		}
	}
	if err := o.disconnect(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.opts.Timeout)
	defer cancel()
	if o.pool, err = o.db.Open(); err != nil {
		return err
	}
	if o.conn, err = o.pool.Conn(ctx); err != nil {
		return err
	}
	return o.take(ctx, from.Positions)
}

func (o *output) Checkpoint(context.Context) ([]byte, error) {
	return json.Marshal(checkpoint{Format: format, Table: o.table, Positions: o.held})
}

func (o *output) Checkpointed(context.Context, uint64) error { return nil }

func (o *output) Synced(context.Context, uint64) (bool, error) { return o.tx == nil, nil }

func (o *output) Completed(context.Context) (bool, error) { return o.tx == nil, nil }

func (o *output) PrepareBatch(context.Context, pipeline.Batch) (bool, error) { return true, nil }

func (o *output) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	err := o.fail(o.write(ctx, batch.Items))
	return err == nil, err
}

func (o *output) exec(ctx context.Context, statement string, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, o.opts.Timeout)
	defer cancel()
	_, err := o.conn.ExecContext(ctx, statement, args...)
	return err
}
