package server

import (
	"errors"
	"strings"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/extension"
)

// API is a further set of gRPC services for [Options], behind the same check of
// tokens. Package store/etcdapi returns one. The zero value adds nothing.
type API struct{ hiddenAPI }

type hiddenAPI = hidden.Field[extension.API]

// register adds the services of the APIs in the options.
func (s *Server) register(host extension.Host) {
	for _, opaque := range s.opts.APIs {
		if api := *hidden.Of(&opaque.hiddenAPI); api != nil {
			api.Register(apiRegistrar{s, api}, host)
		}
	}
}

// apiRegistrar notes which API each service belongs to.
type apiRegistrar struct {
	server *Server
	api    extension.API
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
