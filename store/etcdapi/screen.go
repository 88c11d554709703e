package etcdapi

import (
	"context"
	"slices"
	"time"
	"unicode/utf8"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const (
	// maxWriteSize and maxMessageSize are etcd's default limits on a request that
	// writes, and on any request.
	maxWriteSize   = 1536 << 10
	maxMessageSize = maxWriteSize + 512<<10

	// A stream that requires a leader outlasts an election, and ends when the
	// member has found none in leaderlessChecks checks in a row.
	leaderCheckInterval = 250 * time.Millisecond
	leaderlessChecks    = 8
)

// screen registers services behind the checks that etcd makes of every call, and
// words the errors that their handlers return.
type screen struct {
	next grpc.ServiceRegistrar
	*member
}

func (s screen) RegisterService(desc *grpc.ServiceDesc, service any) {
	screened := *desc
	screened.Methods, screened.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, method := range desc.Methods {
		screened.Methods[i].Handler = func(service any, ctx context.Context, receive func(any) error, next grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC's signature
			if err := s.checkMetadata(ctx); err != nil {
				return nil, err
			}
			resp, err := method.Handler(service, ctx, func(req any) error { return receiveBounded(receive, req) }, next)
			return resp, toEtcd(err)
		}
	}
	for i, method := range desc.Streams {
		screened.Streams[i].Handler = func(service any, stream grpc.ServerStream) error {
			if err := s.checkMetadata(stream.Context()); err != nil {
				return err
			}
			return toEtcd(method.Handler(service, boundedStream{stream}))
		}
	}
	s.next.RegisterService(&screened, service)
}

func (m *member) checkMetadata(ctx context.Context) error {
	if v := metadata.ValueFromIncomingContext(ctx, rpctypes.MetadataClientAPIVersionKey); len(v) > 0 && !utf8.ValidString(v[0]) {
		return rpctypes.ErrGRPCInvalidClientAPIVersion
	}
	if m.lacksLeader(ctx) {
		return rpctypes.ErrGRPCNoLeader
	}
	return nil
}

type boundedStream struct{ grpc.ServerStream }

func (s boundedStream) RecvMsg(req any) error { return receiveBounded(s.ServerStream.RecvMsg, req) }

// receiveBounded refuses what etcd's gRPC server would, and in its words: this
// port's own limit is higher.
func receiveBounded(receive func(any) error, req any) error {
	if err := receive(req); err != nil {
		return err
	}
	if size := proto.Size(req.(proto.Message)); size > maxMessageSize {
		return status.Errorf(codes.ResourceExhausted, "grpc: received message larger than max (%d vs. %d)", size, maxMessageSize)
	}
	return nil
}

// checkWriteSize is for a well-formed request that could write.
func checkWriteSize(req proto.Message) error {
	if proto.Size(req) > maxWriteSize {
		return rpctypes.ErrGRPCRequestTooLarge
	}
	return nil
}

func requiresLeader(ctx context.Context) bool {
	values := metadata.ValueFromIncomingContext(ctx, rpctypes.MetadataRequireLeaderKey)
	return len(values) > 0 && values[0] == rpctypes.MetadataHasLeader
}

// lacksLeader reports whether a call requires a leader, and the member knows none.
func (m *member) lacksLeader(ctx context.Context) bool {
	return !m.local.HasLeader() && requiresLeader(ctx)
}

// whileLed returns the context of a stream. If the stream requires a leader, the
// context ends with etcd's error as its cause once the member has lost its own.
func (m *member) whileLed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if !requiresLeader(ctx) {
		return ctx, cancel
	}
	go func() {
		ticker := time.NewTicker(leaderCheckInterval)
		defer ticker.Stop()
		for missed := 0; missed < leaderlessChecks; {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			if missed++; m.local.HasLeader() {
				missed = 0
			}
		}
		cancel(rpctypes.ErrGRPCNoLeader)
	}()
	return ctx, cancel
}
