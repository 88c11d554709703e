package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Register serves b on s as the Store service. StoreID returns "" until the
// node has joined a cluster, and until then only Status is served.
func Register(s *grpc.Server, b backend.Backend, storeID func() string) {
	RegisterByCaller(s, func(context.Context) backend.Backend { return b }, storeID)
}

// RegisterByCaller is [Register] with a backend that depends on who calls.
func RegisterByCaller(s *grpc.Server, backendOf func(context.Context) backend.Backend, storeID func() string) {
	kvpb.RegisterStoreServer(AsStreams(s), &service{backendOf: backendOf, storeID: storeID})
}

type service struct {
	kvpb.UnimplementedStoreServer
	backendOf func(context.Context) backend.Backend
	storeID   func() string
	unsent    atomic.Int64 // bytes of results, over all Calls streams
}

// admit checks the caller and sets the response header. A member without a
// store admits nobody: a stream would outlive the check.
func (s *service) admit(ctx context.Context) error {
	id := s.storeID()
	if err := greet(ctx, id); err != nil {
		return err
	}
	if id == "" {
		return toStatus(fmt.Errorf("%w: the member has not joined a cluster yet", kv.ErrUnavailable))
	}
	return nil
}

// greet names the store only to a caller that it accepts, which is how a Conn
// knows from the header alone that its requests will be read.
func greet(ctx context.Context, storeID string) error {
	refusal := checkCaller(ctx, storeID)
	if refusal != nil {
		storeID = ""
	}
	return cmp.Or(grpc.SetHeader(ctx, responseHeader(storeID)), toStatus(refusal))
}

func toStatus(err error) error {
	if err == nil {
		return nil
	}
	return backend.ToStatus(backend.EncodeError(err))
}

func (s *service) Call(ctx context.Context, req *kvpb.Request) (*kvpb.Response, error) {
	if err := s.admit(ctx); err != nil {
		return nil, err
	}
	answer := make(chan *kvpb.Response, 1)
	s.backendOf(ctx).Call(req, func(resp *kvpb.Response) { answer <- resp })
	select {
	case resp := <-answer:
		if resp.GetError() != nil {
			return nil, backend.ToStatus(resp.GetError())
		}
		return resp, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func (s *service) Calls(stream kvpb.Store_CallsServer) error {
	if err := s.admit(stream.Context()); err != nil {
		return err
	}
	// A Conn sends nothing before it has seen the header.
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	return serveCalls(stream, s.backendOf(stream.Context()), &s.unsent)
}

func (s *service) Scan(req *kvpb.ScanRequest, stream kvpb.Store_ScanServer) error {
	if err := s.admit(stream.Context()); err != nil {
		return err
	}
	return toStatus(s.backendOf(stream.Context()).Scan(stream.Context(), req, stream.Send))
}

func (s *service) Follow(stream kvpb.Store_FollowServer) error {
	if err := s.admit(stream.Context()); err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetRequest() == nil {
		return toStatus(fmt.Errorf("%w: a follow stream begins with a request", kv.ErrInvalid))
	}

	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	acks := make(chan *kvpb.FollowAck)
	// Only the handler's return interrupts Recv, so this cannot be waited for.
	go func() {
		if err := receiveAcks(ctx, stream, acks); !errors.Is(err, io.EOF) {
			cancel(err)
		}
	}()
	err = s.backendOf(ctx).Follow(ctx, first.GetRequest(), acks, func(batch *kvpb.FollowBatch) error {
		if err := stream.Send(batch); err != nil || proto.Size(batch) < responseWindow {
			return err
		}
		// Send only queues a message, and it is the next one that waits. Let that
		// be an empty one, so that a follower that stops reading holds one large
		// batch rather than three copies.
		return stream.Send(new(kvpb.FollowBatch))
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return toStatus(err)
}

func receiveAcks(ctx context.Context, stream kvpb.Store_FollowServer, acks chan<- *kvpb.FollowAck) error {
	for {
		control, err := stream.Recv()
		if err != nil {
			return err
		}
		if control.GetAck() == nil {
			return fmt.Errorf("%w: only acknowledgements may come after a follow request", kv.ErrInvalid)
		}
		select {
		case acks <- control.GetAck():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *service) Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	if err := greet(ctx, s.storeID()); err != nil {
		return nil, err
	}
	resp, err := s.backendOf(ctx).Status(ctx, req)
	return resp, toStatus(err)
}
