package table

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/store/pipeline"
)

// transaction is an open SQL transaction: either whole items, or one run.
type transaction struct {
	run     bool
	reached positions
	// unsent holds the last change of each key, and never more than one batch.
	unsent map[string]pipeline.Change
}

// write commits all of items but an unfinished run, which it only sends.
func (o *output) write(ctx context.Context, items []pipeline.Item) error {
	if o.conn == nil {
		return errors.New("the output has not recovered")
	}
	for _, item := range items {
		if err := o.add(ctx, item); err != nil {
			return err
		}
	}
	if o.inRun() {
		return o.send(ctx)
	}
	return o.commit(ctx)
}

func (o *output) inRun() bool { return o.tx != nil && o.tx.run }

func (o *output) add(ctx context.Context, item pipeline.Item) error {
	reached := o.held
	if o.tx != nil {
		reached = o.tx.reached
	}
	if !item.Partial && item.Position <= reached[item.Input] {
		if !o.inRun() {
			return nil
		}
		// Only its last item shows that the table already has a run.
		o.tx = nil
		return o.exec(ctx, "ROLLBACK")
	}
	misfit := o.claim.values.check(item)
	if !o.inRun() && (item.Partial || misfit != nil) {
		// What came before must not be rolled back with this item.
		if err := o.commit(ctx); err != nil {
			return err
		}
	}
	if misfit != nil {
		return misfit
	}
	if o.tx == nil {
		if err := o.begin(ctx); err != nil {
			return err
		}
	}
	for _, span := range item.Reset {
		if err := o.send(ctx); err != nil {
			return err
		}
		// No timeout: this takes as long as the table is large.
		if err := o.db.Clear(ctx, o.conn, o.table, span); err != nil {
			return err
		}
	}
	for _, c := range item.Changes {
		o.tx.unsent[string(c.Key)] = c
	}
	if o.tx.run = item.Partial; !item.Partial {
		o.tx.reached[item.Input] = item.Position
	}
	return nil
}

// begin opens a transaction, if the table is still as o left it.
func (o *output) begin(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, o.opts.Timeout)
	defer cancel()
	if err := o.exec(ctx, o.db.Dialect().Begin); err != nil {
		return err
	}
	found, held, err := o.lock(ctx)
	switch {
	case err != nil:
		return err
	case found.replicaVersion > o.claim.replicaVersion:
		return errDeposed
	case found != o.claim || !maps.Equal(held, o.held):
		return errors.New("its row in " + Claims + " has changed")
	}
	o.tx = &transaction{reached: held, unsent: map[string]pipeline.Change{}}
	return nil
}

// send writes the unsent changes in key order, which is the order of the index.
func (o *output) send(ctx context.Context) error {
	if len(o.tx.unsent) == 0 {
		return nil
	}
	changes := make([]pipeline.Change, 0, len(o.tx.unsent))
	for _, c := range o.tx.unsent {
		c.Key, c.Value = NotNull(c.Key), NotNull(c.Value)
		changes = append(changes, c)
	}
	clear(o.tx.unsent)
	slices.SortFunc(changes, func(a, b pipeline.Change) int { return bytes.Compare(a.Key, b.Key) })
	ctx, cancel := context.WithTimeout(ctx, o.opts.Timeout)
	defer cancel()
	return o.db.Write(ctx, o.conn, o.table, o.claim.values, changes)
}

// commit ends the transaction, if one is open.
func (o *output) commit(ctx context.Context) error {
	if o.tx == nil {
		return nil
	}
	if err := o.send(ctx); err != nil {
		return err
	}
	text, err := json.Marshal(o.tx.reached)
	if err != nil {
		return err
	}
	if err := o.exec(ctx, advanceClaim, o.table, string(text)); err != nil {
		return err
	}
	if err := o.exec(ctx, "COMMIT"); err != nil {
		return err
	}
	o.held, o.tx = o.tx.reached, nil
	return nil
}

// NotNull returns b, or an empty slice for nil, which drivers would send as NULL.
func NotNull(b []byte) []byte {
	if b == nil {
		return []byte{}
	}
	return b
}
