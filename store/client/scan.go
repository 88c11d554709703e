package client

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Scan yields the items of span in key order, all as of one LSN, in bounded
// memory. If its member fails, it goes on from the same LSN on another. An
// error is the last thing that it yields. Each loop over the result scans anew.
func (c *Client) Scan(ctx context.Context, span kv.Span, opts ...ReadOption) iter.Seq2[kv.Item, error] {
	o := readOptionsOf(opts)
	req := &kvpb.ScanRequest{
		Span: convert.SpanPB(span), At: o.at, Stale: o.stale, KeysOnly: o.keysOnly, Limit: uint64(max(o.limit, 0)),
		Reserved: reserved.Allowed(ctx),
	}
	invalid := backend.ValidateScan(req)
	if o.limit < 0 {
		invalid = fmt.Errorf("%w: the limit %d is negative", kv.ErrInvalid, o.limit)
	}
	return func(yield func(kv.Item, error) bool) {
		s := scan{retry: retry{client: c}, rest: req, yield: yield}
		err := invalid
		for err == nil && !s.finished {
			err = s.attempt(ctx)
		}
		if err != nil {
			yield(kv.Item{}, err)
		}
	}
}

type scan struct {
	retry
	rest     *kvpb.ScanRequest // asks for what has not been yielded
	yield    func(kv.Item, error) bool
	finished bool
}

var errScanFinished = errors.New("the scan needs no more pages")

// attempt returns an error only if the scan cannot go on.
func (s *scan) attempt(ctx context.Context) error {
	err := s.client.stream(ctx, func(ctx context.Context, b backend.Backend) error {
		return b.Scan(ctx, s.rest, func(page *kvpb.ScanPage) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if s.finished = !s.deliver(page); s.finished {
				return errScanFinished
			}
			return nil
		})
	})
	if err == nil || s.finished {
		s.finished = true
		return nil
	}
	return s.after(ctx, err)
}

// deliver yields a page, and reports whether more are wanted.
func (s *scan) deliver(page *kvpb.ScanPage) bool {
	items := page.GetItems()
	if len(items) == 0 {
		return true
	}
	// Find the place to resume from before the caller can change the last key.
	limit := s.rest.GetLimit()
	s.retry = retry{client: s.client}
	s.rest = &kvpb.ScanRequest{
		Span: &kvpb.Span{Start: kv.Only(items[len(items)-1].GetKey()).End, End: s.rest.GetSpan().GetEnd()},
		At:   page.GetLsn(), Stale: s.rest.GetStale(), KeysOnly: s.rest.GetKeysOnly(),
		Limit: limit - min(limit, uint64(len(items))), Reserved: s.rest.GetReserved(),
	}
	for _, item := range items {
		if !s.yield(convert.Item(item), nil) {
			return false
		}
	}
	return limit == 0 || s.rest.GetLimit() > 0
}
