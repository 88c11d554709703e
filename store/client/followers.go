package client

import (
	"context"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// Follower is a connected follower, as the member that serves it sees it.
type Follower struct {
	// Name is the label that the follower gave, and Member the serving member's.
	Name, Member string
	Span         kv.Span
	// Ranges has an entry for each range that overlaps Span, in key order.
	Ranges []RangeProgress
}

// RangeProgress is how far a follower has come in one range.
type RangeProgress struct {
	rangefollow.Progress
	// RecordsBehind counts the kept records that the follower has not applied,
	// and Behind is the age of the oldest of them. They include those of the
	// ranges that this one was split or merged from.
	RecordsBehind uint64
	Behind        time.Duration
	// NeedsImage says that the follower holds nothing yet, or that the range's
	// history no longer reaches back to it.
	NeedsImage bool
}

// Followers asks every member that answers about the followers that it serves.
// Their progress is never logged, and is gone when they disconnect.
func (c *Client) Followers(ctx context.Context) ([]Follower, error) {
	resp, err := c.status(ctx, &kvpb.StatusRequest{Followers: true})
	return convert.Each(resp.GetFollowers(), func(f *kvpb.Follower) Follower {
		return Follower{Name: f.GetName(), Member: f.GetMember(), Span: convert.Span(f.GetSpan()), Ranges: convert.Each(f.GetRanges(), rangeProgress)}
	}), err
}

func rangeProgress(p *kvpb.RangeProgress) RangeProgress {
	return RangeProgress{
		Progress: rangefollow.Progress{
			RangeID: p.GetRangeId(), AppliedLSN: p.GetAppliedLsn(), StreamedLSN: p.GetStreamedLsn(), PrimaryLSN: p.GetPrimaryLsn(),
		},
		RecordsBehind: p.GetRecordsBehind(), Behind: time.Duration(p.GetBehindMicro()) * time.Microsecond,
		NeedsImage: p.GetNeedsImage(),
	}
}
