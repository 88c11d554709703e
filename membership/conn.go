package membership

import (
	"context"
	"net"
	"sync"
)

// maxCallers bounds the connections that one listener serves at once. Further
// ones wait to be accepted.
const maxCallers = 1024

// serve runs handle for each connection of l, and closes it afterwards. When ctx
// ends it closes l and every connection, and waits for the handlers.
func serve(ctx context.Context, l net.Listener, handle func(net.Conn)) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	slots := make(chan struct{}, maxCallers)
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		slots <- struct{}{}
		handlers.Go(func() {
			defer func() { <-slots }()
			conn := bind(ctx, conn)
			handle(conn)
			_ = conn.Close()
		})
	}
}

// boundConn is a connection that is closed when a context ends, if not before.
type boundConn struct {
	net.Conn
	unbind func() bool
}

func bind(ctx context.Context, conn net.Conn) net.Conn {
	return boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

func (c boundConn) Close() error {
	c.unbind()
	return c.Conn.Close()
}
