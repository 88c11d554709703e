package node

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

// askTimeout is how long a peer may take to describe itself.
const askTimeout = time.Second

// links holds the connections to other members.
type links struct {
	peers Peers

	mu     sync.Mutex
	closed bool
	byID   map[string]*rpc.Conn
	// Commands have a connection of their own. Closing it when the leader
	// changes answers them at once, even if the old leader is frozen.
	leader     string
	leaderConn *rpc.Conn
}

// dial is called with mu held.
func (l *links) dial(id string) (*rpc.Conn, error) {
	switch {
	case l.closed:
		return nil, kv.ErrClosed
	case l.peers == nil:
		return nil, errors.New("this member has no peer address")
	}
	return rpc.Dial(id, rpc.Options{Dial: func(ctx context.Context) (net.Conn, error) { return l.peers.DialRPC(ctx, id) }})
}

// private returns a connection that the caller closes. Unlike those of conn, it
// is not pruned if id is outside the configuration.
func (l *links) private(id string) (*rpc.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.dial(id)
}

func (l *links) conn(id string) (conn *rpc.Conn, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if conn = l.byID[id]; conn != nil {
		return conn, nil
	}
	if conn, err = l.dial(id); err != nil {
		return nil, err
	}
	if l.byID == nil {
		l.byID = map[string]*rpc.Conn{}
	}
	l.byID[id] = conn
	return conn, nil
}

func (l *links) peerClient(id string) (peerpb.PeerClient, error) {
	conn, err := l.conn(id)
	if err != nil {
		return nil, err
	}
	return peerpb.NewPeerClient(conn.ClientConn()), nil
}

// forwardTo sets where commands go, or that they go nowhere.
func (l *links) forwardTo(leader string) {
	l.mu.Lock()
	if leader == l.leader {
		l.mu.Unlock()
		return
	}
	old := l.leaderConn
	l.leader, l.leaderConn = leader, nil
	if leader != "" {
		l.leaderConn, _ = l.dial(leader) // without it, commands are refused
	}
	l.mu.Unlock()
	if old != nil {
		_ = old.Close() // its calls have been told
	}
}

func (l *links) forward(req *kvpb.Request, done func(*kvpb.Response)) error {
	l.mu.Lock()
	conn := l.leaderConn
	l.mu.Unlock()
	if conn == nil {
		return consensus.ErrNoLeader
	}
	conn.Call(req, func(resp *kvpb.Response) {
		resp.Forwarded = true
		done(resp)
	})
	return nil
}

// keepOnly closes the connections to all but the given members.
func (l *links) keepOnly(keep func(id string) bool) {
	var former []*rpc.Conn
	l.mu.Lock()
	for id, conn := range l.byID {
		if !keep(id) {
			former = append(former, conn)
			delete(l.byID, id)
		}
	}
	l.mu.Unlock()
	for _, conn := range former {
		_ = conn.Close() // its calls have been told
	}
}

func (l *links) close() {
	l.mu.Lock()
	conns := l.byID
	l.closed, l.byID = true, nil
	l.mu.Unlock()
	l.forwardTo("")
	for _, conn := range conns {
		_ = conn.Close() // nothing is left to do about one that fails
	}
}

// askPeers calls ask for every other member at once, and waits for them all.
func (n *Node) askPeers(ctx context.Context, ask func(ctx context.Context, id string)) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for _, server := range n.group.Latest().Servers {
		if id := string(server.ID); id != n.cfg.ID {
			asking.Go(func() { ask(ctx, id) })
		}
	}
	asking.Wait()
}
