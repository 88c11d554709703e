package storetest

import (
	"bytes"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
)

// conn is one end of a connection. Traffic is held at the end that reads it, so
// that it waits in the kernel and arrives even if its sender has given up.
type conn struct {
	net.Conn
	network  *network
	incoming func() route

	deadline atomic.Pointer[time.Time] // for reads
	severed  atomic.Bool
	poke     wake.Signal // tells a held Read that one of the above has changed

	reading sync.Mutex
	backlog []byte // read from the socket while the route was held
}

func newConn(n *network, socket net.Conn, incoming func() route) *conn {
	c := &conn{Conn: socket, network: n, incoming: sync.OnceValue(incoming), poke: wake.New()}
	c.deadline.Store(&time.Time{})
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	var err error
	if len(c.backlog) == 0 {
		var n int
		if n, err = c.Conn.Read(p); errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if held, _ := c.network.holds(c.incoming()); !held {
			return n, err
		}
		c.backlog = bytes.Clone(p[:n])
	}
	if err := c.awaitRelease(); err != nil {
		return 0, err
	}
	n := copy(p, c.backlog)
	c.backlog = c.backlog[n:]
	return n, err
}

// awaitRelease waits as a Read on a silent socket would, until the hold is lifted.
func (c *conn) awaitRelease() error {
	for !c.severed.Load() {
		held, changed := c.network.holds(c.incoming())
		if !held {
			return nil
		}
		var timeout <-chan time.Time
		if deadline := *c.deadline.Load(); !deadline.IsZero() {
			timeout = time.After(time.Until(deadline))
		}
		select {
		case <-changed:
		case <-c.poke:
		case <-timeout:
			return os.ErrDeadlineExceeded
		}
	}
	return net.ErrClosed
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.deadline.Store(&t)
	c.wake()
	return c.Conn.SetReadDeadline(t)
}

func (c *conn) Close() error {
	c.network.forget(c)
	c.sever()
	return nil
}

func (c *conn) sever() {
	c.severed.Store(true)
	c.wake()
	_ = c.Conn.Close()
}

func (c *conn) wake() {
	c.poke.Raise()
}
