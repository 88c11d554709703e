package httpapi

import (
	"net/http"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func (c *call) fence() (*kvpb.Fence, error) {
	fence, err := kv.ParseFence(c.r.PathValue("fence"))
	return convert.FencePB(fence), err
}

func (c *call) acquire() error {
	claim, err := decode(c, jsonform.ReadClaim)
	if err != nil {
		return err
	}
	acquire := &kvpb.Acquire{Session: uint64(claim.Session), Span: convert.SpanPB(claim.Span)}
	return c.grant(&kvpb.Request{Op: &kvpb.Request_Acquire{Acquire: acquire}})
}

func (c *call) transfer() error {
	fence, err := c.fence()
	if err != nil {
		return err
	}
	session, err := decode(c, jsonform.ReadHolder)
	if err != nil {
		return err
	}
	return c.grant(&kvpb.Request{Op: &kvpb.Request_Transfer{Transfer: &kvpb.Transfer{Fence: fence, Session: uint64(session)}}})
}

// grant runs a command that begins a lease, and answers with its fence.
func (c *call) grant(req *kvpb.Request) error {
	resp, err := c.do(req)
	if err != nil {
		return err
	}
	fence := convert.Range(resp.Ranges[0]).Fence()
	c.w.Header().Set("Location", "/v1/leases/"+fence.String())
	return web.WriteJSON(c.w, http.StatusCreated, jsonform.FenceOf(fence))
}

func (c *call) renewLease() error {
	fence, err := c.fence()
	if err != nil {
		return err
	}
	return c.renew(&kvpb.RenewSession{Fence: fence})
}

func (c *call) release() error {
	fence, err := c.fence()
	if err != nil {
		return err
	}
	return c.command(&kvpb.Request{Op: &kvpb.Request_Release{Release: &kvpb.Release{Fence: fence}}})
}
