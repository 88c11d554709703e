package client

import (
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// RemoveMember takes the member with the given name or id out of the cluster for
// good, and returns its id. If the node is running, it stops. It can join again
// only with an empty directory, as a new member.
//
// It refuses, with [kv.ErrInvalid], a name that fits no member or two, the last
// voter, and a voter without which too few would answer for a quorum. Removing a
// member again succeeds and changes nothing. Repeat it by id if a new node may
// have taken the name.
func (c *Client) RemoveMember(ctx context.Context, nameOrID string) (id string, err error) {
	if nameOrID == "" || !utf8.ValidString(nameOrID) {
		return "", fmt.Errorf("%w: %.64q is not a member's name or id", kv.ErrInvalid, nameOrID)
	}
	if id, err = c.removeMember(ctx, &kvpb.RemoveMemberRequest{Member: nameOrID, Identify: true}); err != nil {
		return "", err
	}
	return c.removeMember(ctx, &kvpb.RemoveMemberRequest{Member: id})
}

func (c *Client) removeMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (string, error) {
	r := retry{client: c}
	for {
		var resp *kvpb.RemoveMemberResponse
		err := c.stream(ctx, func(ctx context.Context, b backend.Backend) (err error) {
			resp, err = b.RemoveMember(ctx, req)
			r.unknown = r.unknown || !req.Identify && errors.Is(err, kv.ErrOutcomeUnknown)
			return err
		})
		if err == nil {
			return resp.GetId(), nil
		}
		if err := r.after(ctx, err); err != nil {
			return "", err
		}
	}
}
