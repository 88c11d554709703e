package client

import (
	"context"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// CreateToken returns a new token, which works at once on every member. It is
// made in this process and the store keeps only its hash, so it cannot be shown
// again. After [kv.ErrOutcomeUnknown], revoke the name and try again.
//
// It needs the admin right over the grant's prefix, as do the methods below.
func (c *Client) CreateToken(ctx context.Context, grant kv.Grant) (kv.Token, error) {
	token := kv.NewToken()
	hash := access.HashOf(token)
	create := &kvpb.CreateToken{Grant: convert.GrantPB(grant), Hash: hash[:]}
	if err := c.command(ctx, &kvpb.Request{Op: &kvpb.Request_CreateToken{CreateToken: create}}); err != nil {
		return kv.Token{}, err
	}
	return token, nil
}

// Tokens describes the tokens within the caller's prefix, in the order of their names.
func (c *Client) Tokens(ctx context.Context) ([]kv.Grant, error) {
	resp, err := c.do(ctx, &kvpb.Request{Op: &kvpb.Request_ListTokens{ListTokens: &kvpb.ListTokens{}}}, nil)
	return convert.Each(resp.GetGrants(), convert.Grant), err
}

// RevokeToken ends a token and its open streams, or fails with [kv.ErrNotFound].
// Its sessions can no longer be renewed, and expire. Tokens that it created stay.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_RevokeToken{RevokeToken: &kvpb.RevokeToken{Name: name}}})
}
