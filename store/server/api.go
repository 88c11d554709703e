package server

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

// API is a further set of gRPC services on a server's port, behind the same check
// of tokens. Package store/etcdapi has one. Methods are named "/service/method".
type API interface {
	// Register adds the services to one server.
	Register(r grpc.ServiceRegistrar, host Host)
	// IsOpen reports whether a method needs no token. Its requests must be small,
	// and it must not call [Host.BackendOf].
	IsOpen(method string) bool
	// TokenOf returns the token that a call carries.
	TokenOf(ctx context.Context) (kv.Token, error)
	// Refusal words an error with which the server itself ends a call.
	Refusal(err error) error
}

// Host is what a server gives to an [API].
type Host struct {
	// Store is the node that is served.
	Store *store.Store
	// BackendOf returns the store with the rights of whoever makes a call.
	BackendOf func(ctx context.Context) backend.Backend
	// Encrypted says that the port has TLS.
	Encrypted bool
}

// apiRegistrar notes which API each service belongs to.
type apiRegistrar struct {
	server *Server
	api    API
}

func (r apiRegistrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	r.server.apis[desc.ServiceName] = r.api
	rpc.AsStreams(r.server.grpc).RegisterService(desc, service)
}

// wordOverload has an API word the refusal of a method that runs too often at once.
func (s *Server) wordOverload(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	err := handle(service, stream)
	if api := s.apis[serviceOf(info.FullMethod)]; api != nil && err != nil {
		if cause := backend.DecodeError(backend.FromStatus(err)); errors.Is(cause, kv.ErrOverloaded) {
			return api.Refusal(cause)
		}
	}
	return err
}

func serviceOf(method string) string {
	service, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	return service
}
