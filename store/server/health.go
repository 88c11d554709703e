package server

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
)

const (
	// readyTimeout is how long a ready node may take over a read.
	readyTimeout = time.Second
	// watchInterval is how often readiness is checked for a watcher.
	watchInterval = time.Second
)

// health answers by trying, so it cannot disagree with what clients see. To
// gRPC's health protocol, the server and the Store service serve when ready.
type health struct {
	grpc_health_v1.UnimplementedHealthServer
	store   *store.Store
	serving context.Context // ends when the server is closed
}

func (h *health) alive() error {
	select {
	case <-h.store.Done():
		return fmt.Errorf("the node has stopped: %w", h.store.Err())
	case <-h.serving.Done():
		return errClosed
	default:
		return nil
	}
}

func (h *health) ready(ctx context.Context) error {
	if err := h.alive(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	answer := make(chan *kvpb.Response, 1)
	read := &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: &kvpb.Txn{}}}}
	hidden.Of(h.store).Backend.Call(read, func(resp *kvpb.Response) { answer <- resp })
	select {
	case resp := <-answer:
		return backend.DecodeError(resp.GetError())
	case <-ctx.Done():
		return fmt.Errorf("%w: no quorum confirmed a read within %v", kv.ErrUnavailable, readyTimeout)
	}
}

func (h *health) statusOf(ctx context.Context, service string) grpc_health_v1.HealthCheckResponse_ServingStatus {
	switch {
	case service != "" && service != kvpb.Store_ServiceDesc.ServiceName:
		return grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN
	case h.ready(ctx) != nil:
		return grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
	return grpc_health_v1.HealthCheckResponse_SERVING
}

func (h *health) Check(ctx context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	serving := h.statusOf(ctx, req.GetService())
	if serving == grpc_health_v1.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Errorf(codes.NotFound, "there is no service %.64q", req.GetService())
	}
	return &grpc_health_v1.HealthCheckResponse{Status: serving}, nil
}

func (h *health) Watch(req *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx := stream.Context()
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	sent := grpc_health_v1.HealthCheckResponse_UNKNOWN
	for {
		if serving := h.statusOf(ctx, req.GetService()); serving != sent {
			if err := stream.Send(&grpc_health_v1.HealthCheckResponse{Status: serving}); err != nil {
				return err
			}
			sent = serving
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}
