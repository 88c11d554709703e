package access

import (
	"context"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// operates is the rule of whatever concerns the cluster, or all of its data.
func (p *Principal) operates() error {
	if err := p.has(admin); err != nil || !p.confined() {
		return err
	}
	return p.Beyond("an operation on the whole store")
}

// MayOperate denies a caller that is not an admin of the whole store.
func (c *Caller) MayOperate() error { return c.principal.operates() }

// operatesNow is the rule of an operation that the leader runs without knowing
// who asked. This member may not have heard of a revocation, so it asks a quorum.
func (c *Caller) operatesNow(ctx context.Context) error {
	if err := c.principal.operates(); err != nil || c.principal.Id == Root {
		return err
	}
	if err := c.node.Confirm(ctx); err != nil {
		return err
	}
	_, err := c.node.Tokens().Principal(c.principal.Id)
	return err
}

// RemoveMember implements [backend.Backend].
func (c *Caller) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	if err := c.operatesNow(ctx); err != nil {
		return nil, err
	}
	return c.node.RemoveMember(ctx, req)
}

// Backup implements [backend.Backend].
func (c *Caller) Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error {
	if err := c.principal.operates(); err != nil {
		return err
	}
	return c.node.Backup(ctx, req, whileValid(c, send))
}

// Verify implements [backend.Backend].
func (c *Caller) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	if err := c.operatesNow(ctx); err != nil {
		return nil, err
	}
	return c.node.Verify(ctx, req)
}
