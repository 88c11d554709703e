package rpc

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func (s *service) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	if err := s.admit(ctx); err != nil {
		return nil, err
	}
	resp, err := s.backendOf(ctx).RemoveMember(ctx, req)
	return resp, toStatus(err)
}

// RemoveMember implements [backend.Backend].
func (c *Conn) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (resp *kvpb.RemoveMemberResponse, err error) {
	err = c.watched(ctx, func(ctx context.Context) (err error) {
		var header metadata.MD
		var reached peer.Peer // gRPC fills it in once the call has a connection
		resp, err = c.store.RemoveMember(ctx, req, grpc.Header(&header), grpc.Peer(&reached))
		reported := backend.DecodeError(backend.FromStatus(err))
		switch {
		case err == nil:
			c.watchdog.hear()
			return c.pin.meet(header)
		case errors.Is(reported, kv.ErrOutcomeUnknown):
			return reported
		case reported == nil && reached.Addr != nil:
			return fmt.Errorf("%w: %s: %s", kv.ErrOutcomeUnknown, c.target, c.reason(err))
		}
		return c.failure(err)
	})
	return resp, err
}
