package storetest

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
)

// port is a socket that stays open for the life of the cluster, so that no other
// test can take it while its node is stopped. Callers are then hung up on.
type port struct {
	node    int
	socket  net.Listener
	current atomic.Pointer[listener]
}

func (n *network) openPort(node int) (*port, error) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &port{node: node, socket: socket}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ports = append(n.ports, p)
	n.accepting.Go(func() {
		for {
			conn, err := socket.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil && !p.current.Load().offer(n.accepted(conn, node)) {
				_ = conn.Close()
			}
		}
	})
	return p, nil
}

func (p *port) addr() string { return p.socket.Addr().String() }

// listen returns a listener that has the port until it is closed.
func (p *port) listen() net.Listener {
	l := &listener{addr: p.socket.Addr(), conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	p.current.Store(l)
	return l
}

type listener struct {
	addr   net.Addr
	conns  chan net.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

// offer reports whether Accept took conn. A nil listener takes nothing.
func (l *listener) offer(conn net.Conn) bool {
	if l == nil {
		return false
	}
	select {
	case l.conns <- conn:
		return true
	case <-l.ctx.Done():
		return false
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Addr() net.Addr { return l.addr }

func (l *listener) Close() error {
	l.cancel()
	return nil
}
