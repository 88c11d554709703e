package console

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// sample heads a list of ranges. The page divides the growth of a range's
// records by the time between two samples, which gives its write rate.
type sample struct {
	UnixMillis int64 `json:"unix_ms"`
}

// rangeRow is a third the size of a [jsonform.Range], since thousands are sent
// again and again.
type rangeRow struct {
	ID uint64 `json:"id"`
	jsonform.Span
	Holder    string `json:"holder,omitempty"`
	Guarded   bool   `json:"guarded,omitempty"`
	Epoch     uint64 `json:"epoch"`
	Keys      int64  `json:"keys"`
	Bytes     int64  `json:"bytes"`
	Estimated bool   `json:"estimated,omitempty"`
	Records   uint64 `json:"records"`
}

func rowOf(pb *kvpb.Range) rangeRow {
	r := jsonform.RangeOf(convert.Range(pb))
	return rangeRow{
		ID: r.RangeID, Span: r.Span, Holder: r.Holder, Guarded: r.Guarded, Epoch: r.Position.AcceptedEpoch,
		Keys: r.Keys, Bytes: r.Bytes, Estimated: r.Estimated, Records: pb.GetRecords(),
	}
}

// reportRanges writes a sample and then this node's own list, so it needs no
// quorum. It holds one page at a time.
func reportRanges(ctx context.Context, b backend.Backend, out *json.Encoder) error {
	now := time.Now()
	page, err := listRanges(ctx, b, nil)
	if err != nil {
		return err
	}
	if err := out.Encode(sample{now.UnixMilli()}); err != nil {
		return err
	}
	for {
		var end []byte
		for _, r := range page.GetRanges() {
			if err := out.Encode(rowOf(r)); err != nil {
				return err
			}
			end = r.GetSpan().GetEnd()
		}
		if !page.GetMore() {
			return nil
		}
		if page, err = listRanges(ctx, b, end); err != nil {
			return err
		}
	}
}

func listRanges(ctx context.Context, b backend.Backend, start []byte) (*kvpb.Response, error) {
	list := &kvpb.ListRanges{Span: &kvpb.Span{Start: start}, Stale: true}
	answer := make(chan *kvpb.Response, 1)
	b.Call(&kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}}, func(resp *kvpb.Response) { answer <- resp })
	select {
	case resp := <-answer:
		return resp, backend.DecodeError(resp.GetError())
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: listing ranges: %w", kv.ErrUnavailable, ctx.Err())
	}
}
