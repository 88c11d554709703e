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

// RemoveMember implements [backend.Backend].
func (c *Caller) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	if err := c.principal.operates(); err != nil {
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
	if err := c.principal.operates(); err != nil {
		return nil, err
	}
	return c.node.Verify(ctx, req)
}
