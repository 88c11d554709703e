package console

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/inproc"
	"github.com/rangestore/rangestore/store/pipeline"
)

// lag is how far a reader is behind one span.
type lag struct {
	jsonform.Span
	// Count is of a follower's records, or of a pipeline's transactions. More
	// says that counting stopped there.
	Count        uint64 `json:"count"`
	More         bool   `json:"more,omitempty"`
	BehindMillis int64  `json:"behind_ms"`
	NeedsImage   bool   `json:"needs_image,omitempty"`
	Elsewhere    bool   `json:"elsewhere,omitempty"`
}

type followerRow struct {
	Name   string `json:"name"`
	Member string `json:"member"`
	Lag    lag    `json:"lag"`
}

// reportFollowers writes a line for each follower of a member that answers.
func reportFollowers(ctx context.Context, b backend.Backend, out *json.Encoder) error {
	status, err := b.Status(ctx, &kvpb.StatusRequest{Followers: true})
	if err != nil {
		return err
	}
	for _, f := range status.GetFollowers() {
		if f.GetName() == reserved.LagFollower { // the console's own doing
			continue
		}
		sum := lag{Span: jsonform.SpanOf(convert.Span(f.GetSpan()))}
		for _, r := range f.GetRanges() {
			sum.Count += r.GetRecordsBehind()
			sum.BehindMillis = max(sum.BehindMillis, (time.Duration(r.GetBehindMicro()) * time.Microsecond).Milliseconds())
			sum.NeedsImage = sum.NeedsImage || r.GetNeedsImage()
		}
		if err := out.Encode(followerRow{Name: f.GetName(), Member: f.GetMember(), Lag: sum}); err != nil {
			return err
		}
	}
	return nil
}

type pipelineRow struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Running     bool   `json:"running"`
	Completed   bool   `json:"completed"`
	Failure     string `json:"failure,omitempty"`
	Lags        []lag  `json:"lags,omitempty"`
}

// reportPipelines writes a line for each pipeline whose name has the caller's
// prefix. It needs a quorum, and reads each pipeline's backlog to count it.
func reportPipelines(ctx context.Context, b backend.Backend, out *json.Encoder) error {
	grant, _ := grantOf(b)
	c := inproc.Client(b)
	pipelines, err := pipeline.List(ctx, c, grant.Prefix)
	if err := errors.Join(err, c.Close()); err != nil {
		return err
	}
	for _, p := range pipelines {
		row := pipelineRow{
			Name: p.Name, Description: p.Description, Running: p.Running, Completed: p.Completed, Failure: p.Failure,
			Lags: convert.Each(p.Lag, inputLag),
		}
		if err := out.Encode(row); err != nil {
			return err
		}
	}
	return nil
}

func inputLag(l pipeline.Lag) lag {
	return lag{
		Span: jsonform.SpanOf(l.Span), Count: uint64(l.Transactions), More: l.More,
		BehindMillis: l.Behind.Milliseconds(), NeedsImage: l.NeedsImage, Elsewhere: l.Elsewhere,
	}
}
