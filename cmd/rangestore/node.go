package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
)

// headerTimeout is how long an HTTP client may take to send its request's headers.
const headerTimeout = 10 * time.Second

// node is a store with its client and HTTP ports. The ports are taken before the
// directory is touched, so that a taken port changes nothing on disk.
type node struct {
	grpc, http net.Listener // http may be nil
	store      *store.Store // nil until open
	log        hclog.Logger
	security   security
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
	n.log = opts.Logger
	opts.ClientAddr = n.grpc.Addr().String()
	opts.Secret, opts.Insecure = n.security.secret, n.security.insecure
	n.store, err = store.Open(opts)
	return err
}

// serve answers on both ports until ctx ends or the store stops. A node that was
// removed has logged so, and has not failed.
func (n *node) serve(ctx context.Context) error {
	srv := server.New(n.store, server.Options{
		Logger: n.log, TLS: n.security.tls, Insecure: n.security.insecure, APIs: []server.API{etcdapi.New()},
	})
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return srv.ServeGRPC(n.grpc) })
	if n.http != nil {
		parts.Go(func() error { return serveHTTP(ctx, n.http, n.security.tls, srv.Handler(), n.log) })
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
	closeErr, err := srv.Close(), parts.Wait()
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

// serveHTTP serves handler on l until ctx ends, over TLS unless config is nil.
func serveHTTP(ctx context.Context, l net.Listener, config *tls.Config, handler http.Handler, log hclog.Logger) error {
	srv := &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: headerTimeout,
		ErrorLog:          log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	log.Info("serving HTTP", "addr", l.Addr().String())
	defer context.AfterFunc(ctx, func() { _ = srv.Close() })() // Serve reports what matters
	if l = rpc.LimitConnections(l); config != nil {
		l = tls.NewListener(l, config) // outermost, or net/http would not know of it
	}
	if err := srv.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving HTTP: %w", err)
	}
	return nil
}

func newLogger(w io.Writer, level string, asJSON bool) hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Output: w, Level: hclog.LevelFromString(level), JSONFormat: asJSON})
}
