package httpapi

import (
	"net/http"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// listRanges reads a long list in pages, each at its own LSN.
func (c *call) listRanges() error {
	span, stale := c.query.span(), c.query.flag("stale")
	if c.query.err != nil {
		return c.query.err
	}
	formOf := func(r *kvpb.Range) jsonform.Range { return jsonform.RangeOf(convert.Range(r)) }
	for {
		list := &kvpb.ListRanges{Span: convert.SpanPB(span), Stale: stale}
		resp, err := c.do(&kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}})
		if err != nil {
			return err
		}
		if err := writeLines(c.w, resp.Ranges, formOf); err != nil || !resp.More {
			return err
		}
		span.Start = resp.Ranges[len(resp.Ranges)-1].GetSpan().GetEnd()
		c.share.release()
	}
}

func (c *call) split() error {
	keys, err := decode(c, jsonform.ReadCuts)
	if err != nil {
		return err
	}
	return c.command(&kvpb.Request{Op: &kvpb.Request_Split{Split: &kvpb.Split{Keys: keys}}})
}

func (c *call) merge() error {
	key, err := decode(c, jsonform.ReadKey)
	if err != nil {
		return err
	}
	return c.command(&kvpb.Request{Op: &kvpb.Request_Merge{Merge: &kvpb.Merge{Key: key}}})
}

func (c *call) guard() error { return c.setGuard(&kvpb.Guard{Guarded: true}) }

func (c *call) unguard() error { return c.setGuard(&kvpb.Guard{}) }

func (c *call) setGuard(guard *kvpb.Guard) error {
	span, err := decode(c, jsonform.ReadSpan)
	if err != nil {
		return err
	}
	guard.Span = convert.SpanPB(span)
	return c.command(&kvpb.Request{Op: &kvpb.Request_Guard{Guard: guard}})
}

func (c *call) revoke() error {
	span, err := decode(c, jsonform.ReadSpan)
	if err != nil {
		return err
	}
	return c.command(&kvpb.Request{Op: &kvpb.Request_Revoke{Revoke: &kvpb.Revoke{Span: convert.SpanPB(span)}}})
}

func (c *call) status() error {
	ctx, _, release := c.deadline()
	defer release()
	resp, err := c.store.Status(ctx, &kvpb.StatusRequest{})
	if err != nil {
		return explain(ctx, err)
	}
	return web.WriteJSON(c.w, http.StatusOK, jsonform.StatusOf(convert.Status(resp)))
}
