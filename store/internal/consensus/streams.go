package consensus

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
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
	to    string // the member that was dialled; empty if it called
}

func (s *streams) Accept() (net.Conn, error) {
	if s.group.Listener == nil {
		<-s.group.ctx.Done()
		return nil, net.ErrClosed
	}
	conn, err := s.group.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return s.track(conn, "")
}

func (s *streams) Dial(id raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	if s.group.Dial == nil {
		return nil, errors.New("this member has no peer address")
	}
	ctx, cancel := context.WithTimeout(s.group.ctx, dialTimeout)
	defer cancel()
	conn, err := s.group.Dial(ctx, string(id))
	if err != nil {
		return nil, err
	}
	return s.track(conn, string(id))
}

func (s *streams) track(conn net.Conn, to string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		return nil, errors.Join(net.ErrClosed, conn.Close())
	}
	tracked := &stream{conn, s, to}
	s.open[tracked] = struct{}{}
	return tracked, nil
}

func (c *stream) Close() error {
	c.owner.mu.Lock()
	delete(c.owner.open, c)
	c.owner.mu.Unlock()
	return c.Conn.Close()
}

// keepOnly closes the connections that were dialled to all but the given members.
func (s *streams) keepOnly(keep func(id string) bool) {
	s.mu.Lock()
	open := slices.Collect(maps.Keys(s.open))
	s.mu.Unlock()
	for _, conn := range open {
		if conn.to != "" && !keep(conn.to) {
			_ = conn.Close() // nothing is left to do about one that fails
		}
	}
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
