package console

import (
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

type cluster struct {
	jsonform.Status
	// Self is the id of the node that answers.
	Self string `json:"self"`
	// Unready is why it cannot serve a linearizable read, if it cannot.
	Unready  string    `json:"unready,omitempty"`
	Viewer   viewer    `json:"viewer"`
	Refusals []refusal `json:"refusals"`
}

type viewer struct {
	HasToken bool     `json:"has_token"`
	Name     string   `json:"name"`
	Right    kv.Right `json:"right"`
	Prefix   []byte   `json:"prefix_base64"`
}

type refusal struct {
	Fence jsonform.Fence `json:"fence"`
	Count uint64         `json:"count"`
	// Ages are measured here, since the browser's clock may be anything.
	AgeMillis int64     `json:"age_ms"`
	Range     *rangeRow `json:"range,omitempty"`
}

// reportCluster writes one line, and needs no quorum.
func (c *Console) reportCluster(ctx context.Context, b backend.Backend, out *json.Encoder) error {
	own, err := b.Status(ctx, &kvpb.StatusRequest{Local: true, Refusals: true})
	if err != nil {
		return err
	}
	grant, hasToken := grantOf(b)
	form := cluster{
		Self:     own.GetMembers()[0].GetId(),
		Viewer:   viewer{HasToken: hasToken, Name: grant.Name, Right: grant.Right, Prefix: []byte(grant.Prefix)},
		Refusals: convert.Each(own.GetRefusals(), refusalOf),
	}
	var asking errgroup.Group // side by side, since each waits for members that are silent
	asking.Go(func() error {
		status, err := b.Status(ctx, &kvpb.StatusRequest{})
		form.Status = jsonform.StatusOf(convert.Status(status))
		return err
	})
	if err := c.ready(ctx); err != nil {
		form.Unready = err.Error()
	}
	if err := asking.Wait(); err != nil {
		return err
	}
	return out.Encode(form)
}

func refusalOf(r *kvpb.Refusal) refusal {
	form := refusal{
		Fence: jsonform.FenceOf(convert.Fence(r.GetFence())), Count: r.GetCount(),
		AgeMillis: time.Since(time.UnixMicro(r.GetTimeUnixMicro())).Milliseconds(),
	}
	if r.GetRange() != nil {
		form.Range = new(rowOf(r.GetRange()))
	}
	return form
}
