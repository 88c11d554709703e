package planner

import (
	"bytes"
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// maxSplits is how many splits by size fit in a transaction, whatever their keys.
// Measuring waits while that many are queued.
const maxSplits = 32

// split proposes to cut the range that has span.
type split struct {
	span kv.Span
	cut  []byte
}

// measure proposes splits until it fails. It runs beside the rounds, so that a
// long scan never delays the answer to a crash. A proposal that cannot be
// followed is dropped, and made again.
func (t *term) measure(ctx context.Context) error {
	// indivisible holds the sizes at which ranges were found to hold a single id.
	// They are scanned again once they have grown by an eighth.
	indivisible := map[uint64]int64{}
	for sleep(ctx, t.SizeInterval) {
		ranges, err := t.Client.Ranges(ctx, t.definition.Span)
		if err != nil {
			return err
		}
		known := indivisible
		indivisible = map[uint64]int64{}
		for _, r := range ranges {
			if r.Bytes <= t.definition.SplitSize || r.Estimated || r.Holder == 0 {
				continue
			}
			if size := known[r.ID]; r.Bytes <= size+size/8 {
				indivisible[r.ID] = size
				continue
			}
			cut, err := t.middle(ctx, r)
			if err != nil {
				return err
			} else if cut == nil {
				indivisible[r.ID] = r.Bytes
				continue
			}
			select {
			case t.oversized <- split{r.Span, cut}:
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// middle returns a cut between two ids near the range's middle key, or nil if all
// its keys belong to one id.
func (t *term) middle(ctx context.Context, r kv.Range) (cut []byte, err error) {
	var first []byte
	var before int64
	longest := t.Keys.MaxStart()
	for item, err := range t.Client.Scan(ctx, r.Span, client.KeysOnly()) {
		if err != nil {
			return nil, err
		}
		if before == 0 {
			first = bytes.Clone(item.Key)
		} else if before >= r.Keys/2 {
			cut = ids.Boundary(t.definition.Span, item.Key)
			if cut = cut[:min(len(cut), longest)]; bytes.Compare(cut, first) > 0 {
				return bytes.Clone(cut), nil
			}
		}
		before++
	}
	return nil, nil
}

func (r *round) splitOversized(ctx context.Context, splits []split) (ops []kv.Op, err error) {
	if len(splits) == 0 {
		return nil, nil
	}
	room, err := r.room(ctx)
	for _, s := range splits {
		if i, ok := r.find(s.span); ok && room > 0 && !r.busy[i] && r.ranges[i].Next == 0 {
			r.busy[i], room = true, room-1
			ops = append(ops, r.halve(i, s.cut)...)
		}
	}
	return ops, err
}

func (r *round) halve(i int, cut []byte) []kv.Op {
	span, roles := r.spans[i], r.ranges[i].Roles
	r.Logger.Info("splitting a range", "span", span, "at", hclog.Quote(cut))
	return []kv.Op{r.putRecut(kv.Span{Start: span.Start, End: cut}, roles), r.putRecut(kv.Span{Start: cut, End: span.End}, roles)}
}

// room returns how many more ranges the store can have, as far as the planner's
// token can see. Beyond that, the halves of a split could not be leased.
func (r *round) room(ctx context.Context) (int, error) {
	room, err := state.Room(ctx, r.Client, r.definition.Span)
	return max(room-len(r.spans), 0), err
}
