package span

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

// OutputOptions configures [NewOutput]. The zero value writes every key as it is.
type OutputOptions struct {
	// From is the prefix that every key must have, and To takes its place.
	From, To string
	// Span is the keys that may be written, after that. Any other ends the
	// pipeline, and a reset deletes none. The default is the prefix To.
	Span kv.Span
}

// Output writes to a span. Every transaction carries the position that it
// reaches, and commits only if no later replica version has recovered.
//
// An item or a partial run is written in one transaction if the store's limits
// allow. A larger one is written in several, which readers can tell apart, and
// goes on where it was cut off. Small items share a transaction, so a follower
// of the target may see only the last of a key's values. A reset does not empty
// the span: keys that the image leaves as they are stay untouched. An input that
// begins with a reset, as a span does, must find no keys there.
type Output struct {
	client   *client.Client
	from, to []byte
	header   header
	env      pipeline.Env

	ledger *ledger
	// resume holds, for each input, what an earlier copy wrote beyond its last
	// whole position, until the input has been read that far again.
	resume map[string]progress
	// sweep is set from a reset to the end of its run.
	sweep *sweep
	inRun bool
}

var (
	_ pipeline.Output     = (*Output)(nil)
	_ pipeline.SpanWriter = (*Output)(nil)
)

// NewOutput returns an output that writes to c's store. It never closes c.
func NewOutput(c *client.Client, opts OutputOptions) (*Output, error) {
	span := kv.Prefix(opts.To).Intersect(opts.Span).Clip()
	if err := checkSpan(c, span); err != nil {
		return nil, err
	}
	return &Output{client: c, from: []byte(opts.From), to: []byte(opts.To), header: newHeader("span output", span)}, nil
}

// Start implements [pipeline.Plugin].
func (o *Output) Start(ctx context.Context, env pipeline.Env) error {
	now, err := present(ctx, o.client, o.header.span())
	o.env, o.header.StoreID = env, now.StoreID
	return err
}

// Stop implements [pipeline.Plugin].
func (o *Output) Stop(context.Context) error {
	o.ledger, o.sweep = nil, nil
	return nil
}

// Recover implements [pipeline.Checkpointed].
func (o *Output) Recover(ctx context.Context, replicaVersion uint64, checkpoint []byte) (err error) {
	var saved outputState
	if checkpoint != nil {
		if err := decode(o.header, checkpoint, &saved); err != nil {
			return err
		}
	}
	initial := outputState{header: o.header, From: o.from, To: o.to, Inputs: map[string]progress{}}
	if o.ledger, err = claimLedger(ctx, o.client, o.env, replicaVersion, initial); err != nil {
		return err
	}
	held := o.ledger.state
	if !bytes.Equal(held.From, o.from) || !bytes.Equal(held.To, o.to) {
		return pipeline.Permanent(fmt.Errorf("%w: the span output replaced prefix %q by %q, and would now replace %q by %q",
			kv.ErrInvalid, held.From, held.To, o.from, o.to))
	}
	for input, p := range saved.Inputs {
		if at := held.Inputs[input].Position; at < p.Position {
			return pipeline.Permanent(fmt.Errorf("%w: %v has lost writes: it holds input %q through %d, and the checkpoint is at %d; remove the pipeline to copy afresh",
				kv.ErrWrongStore, o.header.span(), input, at, p.Position))
		}
	}
	o.resume, o.sweep, o.inRun = map[string]progress{}, nil, false
	for input, p := range held.Inputs {
		if p.Begun != 0 {
			o.resume[input] = p
		}
	}
	return nil
}

// PrepareBatch implements [pipeline.Output]. It refuses a batch with a change
// that cannot be written, before any of it is.
func (o *Output) PrepareBatch(_ context.Context, batch pipeline.Batch) (bool, error) {
	for _, item := range batch.Items {
		for _, change := range item.Changes {
			if err := o.check(change); err != nil {
				return false, pipeline.Permanent(fmt.Errorf("input %q at position %d: %w", item.Input, item.Position, err))
			}
		}
	}
	return true, nil
}

func (o *Output) check(change pipeline.Change) error {
	if !bytes.HasPrefix(change.Key, o.from) {
		return fmt.Errorf("%w: key %.64q lacks the prefix %q", kv.ErrInvalid, change.Key, o.from)
	}
	switch key := o.rename(change.Key); {
	case len(key) == 0:
		return fmt.Errorf("%w: key %.64q would be empty", kv.ErrInvalid, change.Key)
	case !o.header.span().Contains(key):
		return fmt.Errorf("%w: key %.64q is outside %v", kv.ErrInvalid, key, o.header.span())
	case len(key) > kv.MaxKeySize:
		return fmt.Errorf("%w: key %.64q has %d bytes, and may have %d", kv.ErrLimit, key, len(key), kv.MaxKeySize)
	case len(change.Value) > kv.MaxValueSize:
		return fmt.Errorf("%w: the value of %.64q has %d bytes, and may have %d", kv.ErrLimit, key, len(change.Value), kv.MaxValueSize)
	}
	return nil
}

// rename takes a key that has the source prefix.
func (o *Output) rename(key []byte) []byte { return slices.Concat(o.to, key[len(o.from):]) }

// renameSpans returns the keys of the target that stand for those of spans.
func (o *Output) renameSpans(spans []kv.Span) (renamed []kv.Span) {
	for _, span := range spans {
		if span = span.Intersect(kv.Prefix(string(o.from))); !span.Overlaps(span) {
			continue
		}
		target := kv.Span{Start: o.rename(span.Start)}
		// Any other end is that of the whole prefix.
		if len(span.End) > 0 && bytes.HasPrefix(span.End, o.from) && string(span.End) != kv.Reserved {
			target.End = o.rename(span.End)
		}
		if target.Overlaps(o.header.span()) {
			renamed = append(renamed, target.Intersect(o.header.span()))
		}
	}
	return renamed
}

// WriteBatch implements [pipeline.Output].
func (o *Output) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	for _, item := range batch.Items {
		if item.Position <= o.ledger.state.Inputs[item.Input].Position {
			continue
		}
		if err := o.writeItem(ctx, item); err != nil {
			return false, err
		}
	}
	if o.inRun {
		return true, nil // no barrier falls before its end, and it may yet fit one commit
	}
	err := o.ledger.commit(ctx)
	return err == nil, err
}

func (o *Output) writeItem(ctx context.Context, item pipeline.Item) error {
	// A run has a commit to itself, and a sweep reads what came before it.
	if len(item.Reset) > 0 || item.Partial && !o.inRun {
		if err := o.finishSweep(ctx); err != nil {
			return err
		}
		if err := o.ledger.commit(ctx); err != nil {
			return err
		}
	}
	if o.inRun = item.Partial; len(item.Reset) > 0 {
		o.sweep = newSweep(o.ledger, item.Position, o.renameSpans(item.Reset))
		if err := o.sweep.adopt(ctx, item.Input); err != nil {
			return err
		}
	}
	// An image may differ when it is read again, and is compared with the target.
	// A transaction is the same, so it is enough to note how far it was written.
	isTxn := !item.Partial || o.sweep != nil && item.Position < o.sweep.position
	ops := o.opsOf(item)
	if isTxn {
		ops = o.skipWritten(item, ops)
	}
	if !o.ledger.fits(ops...) {
		if err := o.ledger.commit(ctx); err != nil {
			return err
		}
	}
	cut := isTxn && !o.ledger.fits(ops...)
	if cut {
		ops = lastOfEachKey(ops)
	}
	for _, op := range ops {
		if err := o.write(ctx, op); err != nil {
			return err
		}
		if cut {
			o.ledger.noteBegun(item, op.Key)
		}
	}
	if item.Partial {
		if isTxn && len(ops) > 0 {
			o.ledger.noteBegun(item, []byte(kv.Reserved))
		}
		return nil
	}
	if err := o.finishSweep(ctx); err != nil {
		return err
	}
	o.ledger.noteWhole(item)
	return nil
}

func (o *Output) opsOf(item pipeline.Item) []kv.Op {
	ops := make([]kv.Op, len(item.Changes))
	for i, change := range item.Changes {
		if change.Deleted {
			ops[i] = kv.Delete(o.rename(change.Key))
		} else {
			ops[i] = kv.Put(o.rename(change.Key), change.Value)
		}
	}
	return ops
}

// skipWritten drops the part of a transaction that an earlier copy committed.
func (o *Output) skipWritten(item pipeline.Item, ops []kv.Op) []kv.Op {
	written, ok := o.resume[item.Input]
	if ok && item.Position >= written.Begun {
		delete(o.resume, item.Input)
	}
	if !ok || item.Position > written.Begun {
		return ops
	}
	return slices.DeleteFunc(ops, func(op kv.Op) bool {
		return !o.sweep.covers(op.Key) && (item.Position < written.Begun || bytes.Compare(op.Key, written.Through) <= 0)
	})
}

// lastOfEachKey returns the net effect of ops, in key order.
func lastOfEachKey(ops []kv.Op) []kv.Op {
	slices.Reverse(ops)
	slices.SortStableFunc(ops, func(a, b kv.Op) int { return bytes.Compare(a.Key, b.Key) })
	return slices.CompactFunc(ops, func(a, b kv.Op) bool { return bytes.Equal(a.Key, b.Key) })
}

func (o *Output) write(ctx context.Context, op kv.Op) error {
	if o.sweep.covers(op.Key) {
		return o.sweep.write(ctx, op)
	}
	return o.ledger.add(ctx, op)
}

func (o *Output) finishSweep(ctx context.Context) error {
	s := o.sweep
	if o.sweep = nil; s == nil {
		return nil
	}
	return s.deleteBefore(ctx, []byte(kv.Reserved))
}

// Writing implements [pipeline.SpanWriter].
func (o *Output) Writing() (span kv.Span, storeID string) { return o.header.span(), o.header.StoreID }

// Checkpoint implements [pipeline.Checkpointed]. The target has the positions
// too; these show whether it has lost some.
func (o *Output) Checkpoint(context.Context) ([]byte, error) { return json.Marshal(o.ledger.state) }

// Checkpointed implements [pipeline.Checkpointed].
func (*Output) Checkpointed(context.Context, uint64) error { return nil }

// Synced implements [pipeline.BarrierSynchronization]. Outside a run, all is committed.
func (*Output) Synced(context.Context, uint64) (bool, error) { return true, nil }

// Completed implements [pipeline.BarrierSynchronization].
func (*Output) Completed(context.Context) (bool, error) { return true, nil }
