package rpc

import (
	"fmt"
	"net"
	"sync"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/kv"
)

const (
	// maxConnections bounds one port.
	maxConnections = 4096
	// maxRunning bounds each method by itself, so that a flood of one leaves room
	// for the others. A connection needs two Calls streams.
	maxRunning = 2 * maxConnections
	// maxStreams bounds the RPCs of one connection, and further ones wait in the
	// client. It has room for all of a member's followers and scans.
	maxStreams = 8192
)

// LimitConnections returns a listener that closes a connection at once while it
// has too many open. Clients take that as unavailable, and try another member.
func LimitConnections(l net.Listener) net.Listener { return limitConnections(l, maxConnections) }

func limitConnections(l net.Listener, limit int) net.Listener {
	return limitedListener{l, make(chan struct{}, limit)}
}

type limitedListener struct {
	net.Listener
	open chan struct{}
}

func (l limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		select {
		case l.open <- struct{}{}:
			return countedConn{conn, sync.OnceFunc(func() { <-l.open })}, nil
		default:
			_ = conn.Close() // the refusal itself
		}
	}
}

type countedConn struct {
	net.Conn
	release func()
}

func (c countedConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// methodLimit refuses an RPC as overloaded while too many of its method run.
type methodLimit struct {
	limit int

	mu      sync.Mutex
	running map[string]int
}

func limitMethods(limit int) grpc.ServerOption {
	m := &methodLimit{limit: limit, running: map[string]int{}}
	return grpc.ChainStreamInterceptor(func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return m.run(info.FullMethod, func() error { return handle(server, stream) })
	})
}

func (m *methodLimit) run(method string, handle func() error) error {
	defer m.add(method, -1)
	if m.add(method, 1) > m.limit {
		return toStatus(fmt.Errorf("%w: the member runs %d calls of %s", kv.ErrOverloaded, m.limit, method))
	}
	return handle()
}

func (m *methodLimit) add(method string, n int) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running[method] += n
	return m.running[method]
}
