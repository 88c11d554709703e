package server_test

import (
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rangestore/rangestore/kv"
)

func TestHealthReadsLittleFromStrangers(t *testing.T) {
	s := serve(t, openStore(t, kv.NewSecret()))
	_, err := grpc_health_v1.NewHealthClient(s.conn).Check(s.ctx, &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", 2<<10)})
	wantRefusal(t, err, kv.ErrInvalid, "over the limit")

	const tooMany = 33
	ended := make(chan error, tooMany)
	for range tooMany {
		stream, err := s.conn.NewStream(s.ctx, &grpc.StreamDesc{ClientStreams: true}, grpc_health_v1.Health_Check_FullMethodName)
		check(t, err)
		go func() { ended <- stream.RecvMsg(new(grpc_health_v1.HealthCheckResponse)) }()
	}
	wantRefusal(t, <-ended, kv.ErrOverloaded, "calls without a token")
}
