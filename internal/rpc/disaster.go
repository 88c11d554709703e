package rpc

import (
	"context"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// Backup implements [backend.Backend].
func (c *Conn) Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error {
	return c.watched(ctx, func(ctx context.Context) error {
		stream, err := c.store.Backup(ctx, req)
		if err != nil {
			return c.failure(err)
		}
		return relay(c, stream, send)
	})
}

// Verify implements [backend.Backend].
func (c *Conn) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	return ask(ctx, c, c.store.Verify, req)
}

func (s *service) Backup(req *kvpb.BackupRequest, stream kvpb.Store_BackupServer) error {
	if err := s.admit(stream.Context()); err != nil {
		return err
	}
	return toStatus(s.backendOf(stream.Context()).Backup(stream.Context(), req, stream.Send))
}

func (s *service) Verify(ctx context.Context, req *kvpb.VerifyRequest) (*kvpb.VerifyResponse, error) {
	if err := s.admit(ctx); err != nil {
		return nil, err
	}
	resp, err := s.backendOf(ctx).Verify(ctx, req)
	return resp, toStatus(err)
}
