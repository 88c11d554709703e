package fsm

import (
	"context"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// keysPerRead bounds how long background work holds one iterator.
const keysPerRead = 16 << 10

// Recount counts the keys of every range whose size is an estimate, and returns
// the corrections. Later writes change estimate and truth alike, so a
// correction stays right for as long as its range lives.
func (v *View) Recount(ctx context.Context) (recounts []*statepb.Recount, err error) {
	for rng := range v.ranges.overlapping(kv.Span{}) {
		if !rng.Estimated {
			continue
		}
		recount := &statepb.Recount{RangeId: rng.Id, Keys: -rng.Keys, Bytes: -rng.Bytes}
		for span, more := spanOf(rng), true; more; {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if err := v.read(func(r *reader) { span.Start, more = countKeys(r, span, recount) }); err != nil {
				return nil, err
			}
		}
		recounts = append(recounts, recount)
	}
	return recounts, nil
}

func countKeys(r *reader, span kv.Span, into *statepb.Recount) (next []byte, more bool) {
	counted := 0
	for v := range r.scan(span, latest) {
		if counted++; counted > keysPerRead {
			return v.key, true
		}
		into.Keys++
		into.Bytes += int64(len(v.key) + v.size)
	}
	return nil, false
}

func (b *batch) recount(recount *statepb.Recount) {
	if r := b.ranges.get(recount.RangeId); r != nil && r.Estimated {
		r = b.editRange(r.Id)
		r.Keys, r.Bytes, r.Estimated = r.Keys+recount.Keys, r.Bytes+recount.Bytes, false
	}
}
