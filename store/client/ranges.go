package client

import (
	"bytes"
	"context"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Ranges returns the ranges that overlap span, in key order. A long list is
// read in pages, each at its own LSN.
func (c *Client) Ranges(ctx context.Context, span kv.Span) ([]kv.Range, error) {
	return c.ranges(ctx, span, 0)
}

// ranges lists only what holder leases, unless that is 0.
func (c *Client) ranges(ctx context.Context, span kv.Span, holder kv.SessionID) ([]kv.Range, error) {
	var ranges []kv.Range
	for {
		list := &kvpb.ListRanges{Span: convert.SpanPB(span), Holder: uint64(holder)}
		resp, err := c.do(ctx, &kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}}, nil)
		if err != nil {
			return nil, err
		}
		page := convert.Each(resp.GetRanges(), convert.Range)
		if len(page) == 0 {
			return ranges, nil
		}
		// Drop what was merged into this page's first range since it was listed.
		for len(ranges) > 0 && ranges[len(ranges)-1].Span.Overlaps(page[0].Span) {
			ranges = ranges[:len(ranges)-1]
		}
		ranges = append(ranges, page...)
		if !resp.GetMore() {
			return ranges, nil
		}
		span.Start = page[len(page)-1].Span.End
	}
}

// Split puts a boundary at each key that is not one already. It fails with
// [kv.ErrLeased] if that would cut a leased range.
func (c *Client) Split(ctx context.Context, keys ...[]byte) error {
	split := &kvpb.Split{Keys: convert.Each(keys, bytes.Clone)}
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_Split{Split: split}})
}

// Merge removes the boundary at key. It fails with [kv.ErrInvalid] if there is
// none, and with [kv.ErrLeased] if a range on either side is leased.
func (c *Client) Merge(ctx context.Context, key []byte) error {
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_Merge{Merge: &kvpb.Merge{Key: bytes.Clone(key)}}})
}

// Guard makes span refuse writes without a fence even while nobody leases it.
func (c *Client) Guard(ctx context.Context, span kv.Span) error {
	guard := &kvpb.Guard{Span: convert.SpanPB(span), Guarded: true}
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_Guard{Guard: guard}})
}

// Unguard undoes [Client.Guard].
func (c *Client) Unguard(ctx context.Context, span kv.Span) error {
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_Guard{Guard: &kvpb.Guard{Span: convert.SpanPB(span)}}})
}

// Revoke ends every lease that overlaps span. Their writes are refused from
// then on, and their holders hear of it with their next renewal.
func (c *Client) Revoke(ctx context.Context, span kv.Span) error {
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_Revoke{Revoke: &kvpb.Revoke{Span: convert.SpanPB(span)}}})
}

// Release ends the lease with the given fence, or fails with [kv.ErrFenced].
// It is for a lease that no [Session] of this process looks after.
func (c *Client) Release(ctx context.Context, fence kv.Fence) error {
	return c.command(ctx, releaseRequest(fence))
}

func releaseRequest(fence kv.Fence) *kvpb.Request {
	return &kvpb.Request{Op: &kvpb.Request_Release{Release: &kvpb.Release{Fence: convert.FencePB(fence)}}}
}

// command runs a request whose response says nothing more than that it happened.
func (c *Client) command(ctx context.Context, req *kvpb.Request) error {
	_, err := c.do(ctx, req, nil)
	return err
}
