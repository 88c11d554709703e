package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/owner"
	"github.com/rangestore/rangestore/store/server"
)

// leaveTimeout bounds the handing over of ranges at SIGTERM.
const leaveTimeout = 10 * time.Second

// process is a node of the store and an instance of the group. Its flags mean
// what they do to `rangestore serve`.
type process struct {
	Dir        string        `required:"" help:"Holds the node and the copies of its ranges."`
	Name       string        `required:"" help:"Unique among the processes, and the same at every start."`
	HTTPAddr   string        `name:"http-addr" default:"127.0.0.1:7421" help:"Where to serve the ledger. Callers are redirected to it."`
	ClientAddr string        `default:"127.0.0.1:7420" help:"Where to serve the store, for the rangestore command."`
	PeerAddr   string        `default:"127.0.0.1:7422" help:"Where to serve Raft, forwarding and gossip."`
	Advertise  string        `help:"The peer address as others reach it, if that differs."`
	Join       []string      `help:"The peer addresses of all processes. Without any, a cluster of one."`
	Expect     int           `help:"The number of voters."`
	History    time.Duration `default:"1h" help:"How long the store keeps history."`
	TTL        time.Duration `default:"10s" help:"How long a crashed process keeps its accounts."`
	Insecure   bool          `help:"Allow addresses beyond loopback. Whoever reaches them can move any money."`
}

// run serves until ctx ends, or until a part fails.
func (p *process) run(ctx context.Context, log hclog.Logger) (err error) {
	if p.Dir == "" {
		return errors.New("--dir must name a directory")
	}
	web, err := p.listen("--http-addr", p.HTTPAddr)
	if err != nil {
		return err
	}
	defer func() { _ = web.Close() }() // its server may have closed it
	clients, err := p.listen("--client-addr", p.ClientAddr)
	if err != nil {
		return err
	}
	defer func() { _ = clients.Close() }()

	node, err := store.Open(store.Options{
		Dir: filepath.Join(p.Dir, "store"), Name: p.Name, Peer: p.PeerAddr, Advertise: p.Advertise, Join: p.Join, Expect: p.Expect,
		ClientAddr: clients.Addr().String(), History: p.History, Insecure: p.Insecure, Logger: log.Named("store"),
	})
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	operators := server.New(node, server.Options{Insecure: p.Insecure})
	go func() { fail(operators.ServeGRPC(clients)) }()
	go func() { <-node.Done(); fail(node.Err()) }()

	err = p.serve(running, node, web, log)
	if ctx.Err() != nil {
		err = nil // we were asked to stop
	} else if running.Err() != nil {
		err = context.Cause(running)
	}
	node.Drain()
	return errors.Join(err, operators.Close(), node.Close())
}

// serve is the process's time in the group. The node outlives it, since leaving
// takes writes.
func (p *process) serve(ctx context.Context, node *store.Store, web net.Listener, log hclog.Logger) error {
	if err := node.Ready(ctx); err != nil {
		return err
	}
	l, err := join(ctx, node.Client(), owner.Options{
		Name: p.Name, Address: web.Addr().String(), Dir: filepath.Join(p.Dir, "ranges"), TTL: p.TTL, Logger: log,
	})
	if err != nil {
		return err
	}
	srv := &http.Server{Handler: l.handler(), ReadTimeout: requestTimeout, IdleTimeout: time.Minute}
	served := make(chan error, 1)
	go func() { served <- srv.Serve(web) }()
	log.Info("serving the ledger", "addr", web.Addr())
	select {
	case <-ctx.Done():
	case <-l.instance.Done():
		err = l.instance.Err()
	case err = <-served:
	}

	// HTTP stays up meanwhile, to serve the ranges that have yet to move and to
	// redirect the callers of those that have.
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	if err := l.instance.Leave(leaving); err != nil {
		log.Warn("left without handing every range over", "error", err)
	}
	answering, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = srv.Shutdown(answering) // a caller that is cut off asks again
	return errors.Join(err, srv.Close(), l.close())
}

func (p *process) listen(flag, addr string) (net.Listener, error) {
	at, err := net.ResolveTCPAddr("tcp", addr)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", flag, err)
	case at.IP == nil || at.IP.IsUnspecified():
		return nil, fmt.Errorf("%s: %q names no host that others could be sent to", flag, addr)
	case !at.IP.IsLoopback() && !p.Insecure:
		return nil, fmt.Errorf("%s: %s is beyond loopback, and the ledger checks no caller; --insecure allows it", flag, addr)
	}
	l, err := net.ListenTCP("tcp", at)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return l, nil
}
