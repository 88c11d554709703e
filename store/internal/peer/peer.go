// Package peer carries everything that nodes say to each other over one TCP
// port: Raft, RPCs, gossip, and the surveys by which they find each other.
//
// Nodes are dialled by id, and every connection starts with a handshake. Raft's
// own messages name neither their target nor their cluster, so without it a
// wiped node at an old address would answer as the member it used to be. Nodes
// that have a secret start with mutual TLS, and hear nothing outside it.
package peer

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

const (
	// maxHandshakes bounds the connections that have not said who they are.
	// Further ones wait in the kernel's backlog.
	maxHandshakes = 512
	// acceptPause follows a failed accept, as when descriptors have run out.
	acceptPause = 100 * time.Millisecond
)

// Config describes a [Port]. Every field but TLS is required.
type Config struct {
	// Listener is closed with the port.
	Listener net.Listener
	Dial     func(ctx context.Context, addr string) (net.Conn, error)
	// TLS comes from [NewTLS].
	TLS *tls.Config
	// Dir says who this node is and where the others are.
	Dir *nodedir.Dir
	// Name and Addr are what others know this node by.
	Name, Addr string
	Logger     hclog.Logger
}

// Port is a node's peer port. Whoever dials or accepts a connection closes it.
type Port struct {
	cfg       Config
	listeners map[kind]*listener
	cancel    context.CancelFunc
	running   sync.WaitGroup

	dialled, accepted mismatch
}

// Open starts to accept connections.
func Open(cfg Config) *Port {
	ctx, cancel := context.WithCancel(context.Background())
	p := &Port{cfg: cfg, listeners: map[kind]*listener{}, cancel: cancel}
	for _, k := range []kind{kindRaft, kindRPC, kindGossip, kindSurvey} {
		p.listeners[k] = newListener(ctx, cfg.Listener.Addr())
	}
	p.running.Go(func() { p.accept(ctx) })
	return p
}

// Close closes the port and ends the handshakes in progress on it.
func (p *Port) Close() error {
	p.cancel()
	err := p.cfg.Listener.Close()
	p.running.Wait()
	return err
}

// RaftListener yields the connections that members open with DialRaft.
func (p *Port) RaftListener() net.Listener { return p.listeners[kindRaft] }

// RPCListener yields the connections that members open with DialRPC.
func (p *Port) RPCListener() net.Listener { return p.listeners[kindRPC] }

// GossipListener yields the connections that members open with DialGossip.
func (p *Port) GossipListener() net.Listener { return p.listeners[kindGossip] }

// SurveyListener yields the connections that any node opens with DialSurvey.
func (p *Port) SurveyListener() net.Listener { return p.listeners[kindSurvey] }

// DialRaft connects to the Raft transport of a member of this store.
func (p *Port) DialRaft(ctx context.Context, id string) (net.Conn, error) {
	return p.dialMember(ctx, kindRaft, id)
}

// DialRPC connects to the gRPC server of a member of this store.
func (p *Port) DialRPC(ctx context.Context, id string) (net.Conn, error) {
	return p.dialMember(ctx, kindRPC, id)
}

// DialGossip connects to the gossip of a member of this store.
func (p *Port) DialGossip(ctx context.Context, id string) (net.Conn, error) {
	return p.dialMember(ctx, kindGossip, id)
}

// DialSurvey connects to whichever node is at addr.
func (p *Port) DialSurvey(ctx context.Context, addr string) (net.Conn, error) {
	return p.dial(ctx, p.hello(kindSurvey, ""), addr)
}

// Describe returns the name and address of a node, or empty strings.
func (p *Port) Describe(id string) (name, addr string) {
	if id == p.cfg.Dir.NodeID() {
		return p.cfg.Name, p.cfg.Addr
	}
	return p.cfg.Dir.Peer(id)
}

// Known returns the ids of the other nodes that Describe knows.
func (p *Port) Known() []string { return slices.Collect(maps.Keys(p.cfg.Dir.Addresses())) }

func (p *Port) hello(k kind, to string) hello {
	store, timeline := p.cfg.Dir.Store()
	return hello{Kind: k, From: p.cfg.Dir.NodeID(), To: to, Store: store, Timeline: timeline}
}

func (p *Port) dialMember(ctx context.Context, k kind, id string) (net.Conn, error) {
	name, addr := p.Describe(id)
	if addr == "" {
		return nil, fmt.Errorf("no address is known for node %s", id)
	}
	conn, err := p.dial(ctx, p.hello(k, id), addr)
	if err != nil {
		return nil, fmt.Errorf("connect to %s at %s: %w", name, addr, err)
	}
	return conn, nil
}

func (p *Port) dial(ctx context.Context, call hello, addr string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	socket, err := p.cfg.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	var conn net.Conn
	err = handshake(ctx, socket, func() (err error) {
		if conn, err = p.secure(socket, tls.Client); err != nil {
			return err
		}
		if err := writeHello(conn, call); err != nil {
			return err
		}
		answer, err := readHello(conn)
		if err != nil {
			return err
		}
		return admit(call, answer)
	})
	if err != nil {
		p.note(&p.dialled, addr, err)
		return nil, err
	}
	return conn, nil
}

func (p *Port) accept(ctx context.Context) {
	slots := make(chan struct{}, maxHandshakes)
	for ctx.Err() == nil {
		conn, err := p.cfg.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			p.cfg.Logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		slots <- struct{}{}
		p.running.Go(func() {
			defer func() { <-slots }()
			p.receive(ctx, conn)
		})
	}
}

// receive answers a caller's hello and passes the connection on.
func (p *Port) receive(ctx context.Context, socket net.Conn) {
	var (
		conn   net.Conn
		target *listener
	)
	err := handshake(ctx, socket, func() (err error) {
		var call hello
		if conn, err = p.secure(socket, tls.Server); err == nil {
			call, err = readHello(conn)
		}
		p.note(&p.accepted, socket.RemoteAddr().String(), err)
		if errors.Is(err, errNoSecret) || errors.Is(err, errNeedsSecret) {
			p.turnAway(socket)
		}
		if errors.Is(err, kv.ErrVersion) {
			return errors.Join(err, writeHello(conn, p.hello("", ""))) // so that the caller can name both versions
		} else if err != nil {
			return err
		}
		answer := p.hello(call.Kind, call.From)
		if target = p.listeners[call.Kind]; target == nil {
			answer.Kind = ""
		}
		return errors.Join(writeHello(conn, answer), admit(call, answer))
	})
	if err != nil {
		p.cfg.Logger.Debug("refused a connection", "from", socket.RemoteAddr(), "error", err)
		return
	}
	target.offer(conn)
}
