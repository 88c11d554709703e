package consensus

import (
	"context"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// dialTimeout is short, so that a peer that comes back is soon tried afresh.
const dialTimeout = 2 * time.Second

// streams gives Raft's transport its connections, and closes them all at the
// end. Raft closes none that are in use, and would wait out their timeouts.
type streams struct {
	group *Group

	mu   sync.Mutex
	open map[*stream]struct{} // nil once closed
}

var _ raft.StreamLayer = (*streams)(nil)

type stream struct {
	net.Conn
	owner *streams
}

func (s *streams) Accept() (net.Conn, error) {
	if s.group.Listener == nil {
		<-s.group.ctx.Done()
		return nil, net.ErrClosed
	}
	return s.track(s.group.Listener.Accept())
}

func (s *streams) Dial(id raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	if s.group.Dial == nil {
		return nil, errors.New("this member has no peer address")
	}
	ctx, cancel := context.WithTimeout(s.group.ctx, dialTimeout)
	defer cancel()
	return s.track(s.group.Dial(ctx, string(id)))
}

func (s *streams) track(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	tracked := &stream{conn, s}
	s.open[tracked] = struct{}{}
	return tracked, nil
}

func (c *stream) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.open, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

func (s *streams) Close() error {
	s.mu.Lock()
	open := maps.Keys(s.open)
	s.open = nil
	s.mu.Unlock()
	for conn := range open {
		_ = conn.Conn.Close() // nothing is left to do about one that fails
	}
	if s.group.Listener == nil {
		return nil
	}
	return s.group.Listener.Close()
}

func (s *streams) Addr() net.Addr { return memberAddr(s.group.ID) }

type memberAddr string

func (memberAddr) Network() string  { return "member" }
func (a memberAddr) String() string { return string(a) }
