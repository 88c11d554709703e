package span

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

const (
	// A transaction leaves room for the ledger's compare and put.
	maxOps  = kv.MaxOps - 2
	maxSize = kv.MaxRequestSize - 128<<10
	// opOverhead bounds what an operation adds to a request beyond its key and value.
	opOverhead = 24
)

// outputState is what an output has written. It is kept in the target, and is
// the checkpoint too.
type outputState struct {
	header
	From   []byte              `json:"from"`
	To     []byte              `json:"to"`
	Inputs map[string]progress `json:"inputs"`
}

// progress is how much of one input has been written.
type progress struct {
	// Position is that of the last item that is whole, and written to its end.
	Position uint64 `json:"position"`
	// Begun, if not zero, is a later transaction that is written through a key,
	// in key order. Those between the two are written too, where no reset hid them.
	Begun   uint64 `json:"begun,omitempty"`
	Through []byte `json:"through,omitempty"`
}

// ledger gathers writes to the target, and commits them with the state that they
// lead to. After an error it must be claimed anew, which also fences any commit
// that is still on its way.
type ledger struct {
	client *client.Client
	// The replica version has a key of its own, so that a deposed copy's commits
	// cannot make its successor's claim fail.
	versionKey, stateKey []byte
	// claimed is the LSN at which this copy wrote versionKey.
	claimed uint64

	// Invariant: state never counts a write that is neither committed nor in ops.
	state outputState
	moved bool
	ops   []kv.Op
	size  int
}

// claimLedger deposes every earlier replica version, and reads what they wrote.
func claimLedger(ctx context.Context, c *client.Client, env pipeline.Env, replicaVersion uint64, initial outputState) (*ledger, error) {
	prefix := fmt.Appendf(reserved.Span(reserved.Output, env.Pipeline).Start, "%q %q ", env.ID, env.Name)
	l := &ledger{client: c, state: initial, versionKey: slices.Concat(prefix, []byte("version")), stateKey: slices.Concat(prefix, []byte("state"))}
	version := fmt.Appendf(nil, "%020d", replicaVersion) // sorts as the number does
	result, err := l.run(ctx, kv.Txn{
		If:   []kv.Compare{{Key: l.versionKey, Field: kv.FieldValue, Relation: kv.Greater, Value: version}},
		Else: []kv.Op{kv.Get(l.stateKey), kv.Put(l.versionKey, version)},
	})
	switch {
	case err != nil:
		return nil, err
	case result.Succeeded:
		return nil, l.deposed()
	}
	l.claimed = result.LSN
	if stored := result.Ops[0].Items; len(stored) > 0 {
		l.state = outputState{Inputs: initial.Inputs}
		err = decode(initial.header, stored[0].Value, &l.state)
	}
	return l, err
}

func (l *ledger) run(ctx context.Context, txn kv.Txn) (kv.Result, error) {
	ctx, cancel := context.WithTimeout(reserved.Allow(ctx), callTimeout)
	defer cancel()
	result, err := l.client.Txn(ctx, txn)
	if err != nil {
		return result, classify(fmt.Errorf("writing to %v: %w", l.state.span(), err))
	}
	return result, nil
}

func (l *ledger) deposed() error {
	return fmt.Errorf("%w: a later copy of the pipeline writes to %v", kv.ErrFenced, l.state.span())
}

func sizeOf(op *kv.Op) int { return len(op.Key) + len(op.Value) + opOverhead }

// fits reports whether the next commit has room for ops.
func (l *ledger) fits(ops ...kv.Op) bool {
	size := l.size
	for i := range ops {
		size += sizeOf(&ops[i])
	}
	return len(l.ops)+len(ops) <= maxOps && size <= maxSize
}

// add puts op into the next commit that has room for it.
func (l *ledger) add(ctx context.Context, op kv.Op) error {
	if !l.fits(op) {
		if err := l.commit(ctx); err != nil {
			return err
		}
	}
	l.ops, l.size = append(l.ops, op), l.size+sizeOf(&op)
	return nil
}

// noteBegun says that an item has been added through a key.
func (l *ledger) noteBegun(item pipeline.Item, through []byte) {
	p := l.state.Inputs[item.Input]
	p.Begun, p.Through = item.Position, through
	l.state.Inputs[item.Input], l.moved = p, true
}

// noteWhole says that everything through an item has been added.
func (l *ledger) noteWhole(item pipeline.Item) {
	p := l.state.Inputs[item.Input]
	if p.Position = item.Position; p.Begun <= p.Position {
		p.Begun, p.Through = 0, nil
	}
	l.state.Inputs[item.Input], l.moved = p, true
}

func (l *ledger) commit(ctx context.Context) error {
	if len(l.ops) == 0 && !l.moved {
		return nil
	}
	state, err := json.Marshal(l.state)
	if err != nil {
		return err
	}
	result, err := l.run(ctx, kv.Txn{
		If:   []kv.Compare{kv.ModLSNIs(l.versionKey, l.claimed)},
		Then: append(l.ops, kv.Put(l.stateKey, state)),
	})
	if err != nil {
		return err
	}
	if !result.Succeeded {
		return l.deposed()
	}
	clear(l.ops)
	l.ops, l.size, l.moved = l.ops[:0], 0, false
	return nil
}
