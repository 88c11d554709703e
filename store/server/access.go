package server

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
)

// revokedGrace is how long the stream of a revoked token stays open. It is given
// no more data, but the writes that it has in flight still get their answers.
const revokedGrace = time.Second

// securityOptions encrypts the port, and puts every service but health behind a
// token, including any that is registered later.
func (s *Server) securityOptions() (options []grpc.ServerOption) {
	if s.opts.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.opts.TLS)))
	}
	if s.checker != nil {
		options = append(options, grpc.ChainUnaryInterceptor(s.admitCall), grpc.ChainStreamInterceptor(s.admitStream))
	}
	return options
}

// checkExposure refuses to let strangers in, or to take tokens in clear text.
func (s *Server) checkExposure(addr net.Addr) error {
	if s.opts.Insecure || s.opts.TLS != nil && s.checker != nil || addr.Network() == "unix" || rpc.IsLoopback(addr.String()) {
		return nil
	}
	return fmt.Errorf("%w: %s is beyond loopback, which needs TLS and a store with a secret, or else the Insecure option", kv.ErrInvalid, addr)
}

type callerKey struct{}

// backendOf returns the store with the rights of whoever makes a call.
func (s *Server) backendOf(ctx context.Context) backend.Backend {
	if s.checker == nil {
		return s.health.store.Backend()
	}
	return ctx.Value(callerKey{}).(*access.Caller)
}

func isOpen(method string) bool {
	return strings.HasPrefix(method, "/"+grpc_health_v1.Health_ServiceDesc.ServiceName+"/")
}

func (s *Server) admit(ctx context.Context) (*access.Caller, error) {
	token, err := rpc.TokenOf(ctx)
	if err != nil {
		return nil, err
	}
	return s.checker.Admit(ctx, token)
}

func refusal(err error) error { return backend.ToStatus(backend.EncodeError(err)) }

func (s *Server) admitCall(ctx context.Context, req any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if isOpen(info.FullMethod) {
		return handle(ctx, req)
	}
	caller, err := s.admit(ctx)
	if err != nil {
		return nil, refusal(err)
	}
	return handle(context.WithValue(ctx, callerKey{}, caller), req)
}

// admitStream runs the handler apart, because only returning from here can end a
// stream whose handler is waiting to receive, or for its reader.
func (s *Server) admitStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if isOpen(info.FullMethod) {
		return handle(service, stream)
	}
	caller, err := s.admit(stream.Context())
	if err != nil {
		return refusal(err)
	}
	handling, handled := context.WithCancel(context.Background())
	defer handled()
	result := make(chan error, 1)
	s.handlers.Go(func() {
		defer handled()
		result <- handle(service, admittedStream{stream, context.WithValue(stream.Context(), callerKey{}, caller)})
	})
	if !caller.AwaitRevocation(handling) {
		return <-result
	}
	select {
	case err := <-result:
		return err
	case <-time.After(revokedGrace):
		return refusal(access.ErrRevoked)
	}
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
