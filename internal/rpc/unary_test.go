package rpc

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestAUnaryCallCountsBeforeItsRequestArrives(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(limitMethods(1))
	Register(server, new(script), func() string { return "a" })
	go func() { _ = server.Serve(l) }() // until Stop
	defer server.Stop()
	conn, err := Dial(l.Addr().String(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	ended := make(chan error, 2)
	for range 2 {
		stream, err := conn.ClientConn().NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, kvpb.Store_Call_FullMethodName)
		if err != nil {
			t.Fatal(err)
		}
		go func() { ended <- stream.RecvMsg(new(kvpb.Response)) }()
	}
	if err := <-ended; !errors.Is(backend.DecodeError(backend.FromStatus(err)), kv.ErrOverloaded) {
		t.Errorf("one call too many got %v", err)
	}
}
