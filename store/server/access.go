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
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// revokedGrace is how long the stream of a revoked token stays open. It is given
// no more data, but the writes that it has in flight still get their answers.
const revokedGrace = time.Second

// securityOptions encrypts the port, and puts every service but health behind a
// token. A service with unary methods must be registered through [rpc.AsStreams].
func (s *Server) securityOptions() (options []grpc.ServerOption) {
	if s.opts.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(s.opts.TLS)))
	}
	if s.checker != nil {
		options = append(options, grpc.ChainStreamInterceptor(s.admitStream))
	}
	return options
}

// checkExposure refuses to let strangers in, or to take tokens in clear text.
func (s *Server) checkExposure(addr net.Addr, encrypted bool) error {
	if s.opts.Insecure || encrypted && s.checker != nil || addr.Network() == "unix" || rpc.IsLoopback(addr.String()) {
		return nil
	}
	return fmt.Errorf("%w: %s is beyond loopback, which needs TLS and a store with a secret, or else the Insecure option", kv.ErrInvalid, addr)
}

type callerKey struct{}

// backendOf returns the store with the rights of whoever makes a call.
func (s *Server) backendOf(ctx context.Context) backend.Backend {
	if s.checker == nil {
		return hidden.Of(s.health.store).Backend
	}
	return ctx.Value(callerKey{}).(*access.Caller)
}

func isOpen(method string) bool {
	return strings.HasPrefix(method, "/"+grpc_health_v1.Health_ServiceDesc.ServiceName+"/")
}

func (s *Server) admit(ctx context.Context, tokenOf func(context.Context) (kv.Token, error)) (*access.Caller, error) {
	token, err := tokenOf(ctx)
	if err != nil {
		return nil, err
	}
	return s.checker.Admit(ctx, token)
}

func refusal(err error) error { return backend.ToStatus(backend.EncodeError(err)) }

// admitStream checks the token before any of the request is read. It runs the
// handler apart, because only returning from here can end a stream whose handler
// is waiting to receive, or for its reader.
func (s *Server) admitStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	open, tokenOf, refuse := isOpen, rpc.TokenOf, refusal
	if api := s.apis[serviceOf(info.FullMethod)]; api != nil {
		open, tokenOf, refuse = api.IsOpen, api.TokenOf, api.Refusal
	}
	if open(info.FullMethod) {
		return handle(service, openStream{stream, s.openReads, refuse})
	}
	caller, err := s.admit(stream.Context(), tokenOf)
	if err != nil {
		return refuse(err)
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
		return refuse(s.cutOff(info.FullMethod))
	}
}

// cutOff is how a call ends that outlasts its token. A denial says that nothing
// was changed, which is not known of these two, nor of another API's.
func (s *Server) cutOff(method string) error {
	if s.apis[serviceOf(method)] != nil || method == kvpb.Store_Call_FullMethodName || method == kvpb.Store_RemoveMember_FullMethodName {
		return fmt.Errorf("%w: the token was revoked during the call", kv.ErrOutcomeUnknown)
	}
	return access.ErrRevoked
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
