// Package rpc carries a [backend.Backend] over gRPC. [Register] serves one as
// the Store service, and a [Conn] is one that lives at the far end of a
// connection. Neither retries, and both say no more about a failed call than
// they know: "unavailable" only if it was certainly not run.
package rpc

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/rangestore/rangestore/kv"
)

const (
	// maxBatchSize cuts the batches of a Calls stream. A larger request or
	// response travels alone.
	maxBatchSize = 1 << 20
	// maxRequestMessage leaves room for a request that is somewhat past its
	// limit to be refused by the limit's name.
	maxRequestMessage = 2 * kv.MaxRequestSize
	// maxResponseMessage fits a follower's list of all ranges.
	maxResponseMessage = 256 << 20

	// Fixed windows spare the ping with which gRPC otherwise measures the link
	// after every burst. A connection's window reopens as bytes arrive, and a
	// stream's only as they are read. So a stream that nobody reads holds one
	// stream window, and is in no other stream's way.
	connWindow     = 16 << 20
	requestWindow  = 1 << 20
	responseWindow = 1 << 20

	// connectTimeout bounds one attempt to connect, with its handshake.
	connectTimeout = 2 * time.Second
	// maxReconnectDelay is about how late a restarted member is found.
	maxReconnectDelay = 250 * time.Millisecond

	// A server pings a silent client, and drops one that vanished.
	pingInterval = 10 * time.Second
	pingTimeout  = 20 * time.Second
)

// ServerOptions returns the options of a server that is passed to [Register].
// With them, Stop waits for the server's handlers.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		limitMethods(maxRunning),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.MaxRecvMsgSize(maxRequestMessage),
		grpc.StaticConnWindowSize(connWindow),
		grpc.StaticStreamWindowSize(requestWindow),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(connectTimeout),
		grpc.WaitForHandlers(true),
		grpc.ForceServerCodecV2(newCodec()),
	}
}

func dialOptions(dial func(context.Context) (net.Conn, error)) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxResponseMessage)),
		grpc.WithStaticConnWindowSize(connWindow),
		grpc.WithStaticStreamWindowSize(responseWindow),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingInterval, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{
			MinConnectTimeout: connectTimeout,
			Backoff: backoff.Config{
				BaseDelay: 10 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxReconnectDelay,
			},
		}),
	}
}
