package peer

import (
	"context"
	"net"
)

// listener yields the admitted connections of one kind.
type listener struct {
	addr   net.Addr
	conns  chan net.Conn
	ctx    context.Context // ends when the listener or its port is closed
	cancel context.CancelFunc
}

func newListener(ctx context.Context, addr net.Addr) *listener {
	l := &listener{addr: addr, conns: make(chan net.Conn)}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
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

// Close leaves the shared port open.
func (l *listener) Close() error {
	l.cancel()
	return nil
}

// offer hands conn to Accept, or closes it if nobody takes it in time.
func (l *listener) offer(conn net.Conn) {
	ctx, cancel := context.WithTimeout(l.ctx, handshakeTimeout)
	defer cancel()
	select {
	case l.conns <- conn:
	case <-ctx.Done():
		_ = conn.Close()
	}
}
