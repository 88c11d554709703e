package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Verify has every member hash all that it holds on disk, at one point of the
// log, and compares the hashes range by range. Writes go on meanwhile. It needs a
// quorum, and takes as long as the slowest member needs to read its data.
//
// The error is nil only if every member was compared and all agree. It matches
// [kv.ErrDamaged] if members differ or one cannot read its data, and otherwise
// [kv.ErrUnavailable] if one was left out. The result then has the details.
func (c *Client) Verify(ctx context.Context) (kv.Verification, error) {
	for r := (retry{client: c}); ; {
		var resp *kvpb.VerifyResponse
		err := c.stream(ctx, func(ctx context.Context, b backend.Backend) (err error) {
			resp, err = b.Verify(ctx, &kvpb.VerifyRequest{})
			return err
		})
		if err == nil {
			v := verification(resp)
			return v, verdict(v)
		}
		if err := r.after(ctx, err); err != nil {
			return kv.Verification{}, err
		}
	}
}

func verification(resp *kvpb.VerifyResponse) kv.Verification {
	return kv.Verification{
		LSN: resp.GetLsn(),
		Members: convert.Each(resp.GetMembers(), func(m *kvpb.VerifiedMember) kv.VerifiedMember {
			return kv.VerifiedMember{ID: m.GetId(), Name: m.GetName(), Err: backend.DecodeError(m.GetProblem())}
		}),
		Differences: convert.Each(resp.GetDifferences(), func(d *kvpb.Difference) kv.Difference {
			return kv.Difference{Part: kv.Part(d.GetPart()), RangeID: d.GetRangeId(), Span: convert.Span(d.GetSpan()), Members: d.GetMembers()}
		}),
	}
}

func verdict(v kv.Verification) error {
	var damaged, absent []string
	for _, d := range v.Differences {
		damaged = append(damaged, d.Members...)
	}
	for _, m := range v.Members {
		if errors.Is(m.Err, kv.ErrDamaged) {
			damaged = append(damaged, m.Name)
		} else if m.Err != nil {
			absent = append(absent, m.Name)
		}
	}
	slices.Sort(damaged)
	switch {
	case len(damaged) > 0:
		return fmt.Errorf("%w: the state differs on %s", kv.ErrDamaged, strings.Join(slices.Compact(damaged), ", "))
	case len(absent) > 0:
		return fmt.Errorf("%w: %s could not be compared", kv.ErrUnavailable, strings.Join(absent, ", "))
	}
	return nil
}
