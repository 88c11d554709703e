package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
)

// node is a store with its client and HTTP ports. The ports are taken before the
// directory is touched, so that a taken port changes nothing on disk.
type node struct {
	grpc, http net.Listener // http may be nil
	store      *store.Store // nil until open
	log        hclog.Logger
	metrics    *prometheus.Registry
	security   security
	hosts      []string
}

// listen takes a TCP port, and names what it was for if it cannot.
func listen(purpose, addr string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return nil, usageError{fmt.Errorf("%s: %q is not HOST:PORT", purpose, addr)}
	}
	l, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", purpose, err)
	}
	return l, nil
}

func (n *node) listen(clientAddr, httpAddr string) (err error) {
	if n.grpc, err = listen("client address", clientAddr); err != nil || httpAddr == "" {
		return err
	}
	n.http, err = listen("HTTP address", httpAddr)
	return err
}

func (n *node) open(opts store.Options) (err error) {
	n.log, n.metrics = opts.Logger, newRegistry()
	opts.Metrics = n.metrics
	opts.ClientAddr = n.grpc.Addr().String()
	opts.Secret, opts.Insecure = n.security.secret, n.security.insecure
	n.store, err = store.Open(opts)
	return err
}

// serve answers on both ports until ctx ends or the store stops. A node that was
// removed has logged so, and has not failed.
func (n *node) serve(ctx context.Context) error {
	srv := server.New(n.store, server.Options{
		Logger: n.log, Metrics: n.metrics, APIs: []server.API{etcdapi.New()},
		TLS: n.security.tls, Insecure: n.security.insecure, Hosts: n.hosts,
	})
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return srv.ServeGRPC(n.grpc) })
	// The HTTP port outlasts the drain, so that writes in flight get their answers.
	answering, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	if n.http != nil {
		parts.Go(func() error { return serveHTTP(answering, n.http, n.security.tls, srv.Handler(), n.log) })
	}
	parts.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-n.store.Done():
			return n.store.Err()
		}
	})
	<-ctx.Done()
	n.store.Drain()
	closeErr := srv.Close()
	hangUp()
	err := parts.Wait()
	if errors.Is(err, store.ErrRemoved) {
		err = nil
	}
	return errors.Join(closeErr, err)
}

// close undoes as much of listen and open as has happened.
func (n *node) close() error {
	for _, l := range []net.Listener{n.grpc, n.http} {
		if l != nil {
			_ = l.Close() // serve may have closed it already
		}
	}
	if n.store == nil {
		return nil
	}
	return n.store.Close()
}

func newLogger(w io.Writer, level string, asJSON bool) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: w, Level: hclog.LevelFromString(level), JSONFormat: asJSON})
}
