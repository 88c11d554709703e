package rpc

import (
	"slices"

	"google.golang.org/grpc"
)

// AsStreams returns a registrar that serves unary methods as streams of one
// response, which are the same on the wire. A unary interceptor runs only once
// gRPC has waited for the request and decoded it. This way the server's stream
// interceptors see every call, and can refuse it by its header.
func AsStreams(s *grpc.Server) grpc.ServiceRegistrar { return streamRegistrar{s} }

type streamRegistrar struct{ server *grpc.Server }

func (r streamRegistrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	streamed := *desc
	streamed.Methods, streamed.Streams = nil, slices.Clone(desc.Streams)
	for _, method := range desc.Methods {
		streamed.Streams = append(streamed.Streams, grpc.StreamDesc{
			StreamName:    method.MethodName,
			ServerStreams: true, // gRPC does not intercept a stream that streams neither way
			Handler: func(service any, stream grpc.ServerStream) error {
				resp, err := method.Handler(service, stream.Context(), stream.RecvMsg, nil)
				if err != nil {
					return err
				}
				return stream.SendMsg(resp)
			},
		})
	}
	r.server.RegisterService(&streamed, service)
}
