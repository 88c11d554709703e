// Package server puts a store on the network: the Store service over gRPC,
// with reflection and health, and health checks over HTTP. It opens no port of
// its own, and serves the listeners that it is given.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/store"
)

// Options configures a [Server].
type Options struct {
	// Logger hears which addresses are served. Nil is silent.
	Logger hclog.Logger
}

// Server serves one store, which it does not own.
type Server struct {
	log    hclog.Logger
	grpc   *grpc.Server
	health *health
	stop   context.CancelFunc
}

// New returns a server of s.
func New(s *store.Store, opts Options) *Server {
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	serving, stop := context.WithCancel(context.Background())
	srv := &Server{
		log: opts.Logger, grpc: grpc.NewServer(rpc.ServerOptions()...),
		health: &health{store: s, serving: serving}, stop: stop,
	}
	rpc.Register(srv.grpc, s.Backend(), s.StoreID)
	grpc_health_v1.RegisterHealthServer(srv.grpc, srv.health)
	reflection.Register(srv.grpc)
	return srv
}

// ServeGRPC serves gRPC on l, and closes it. It returns nil once the server is closed.
func (s *Server) ServeGRPC(l net.Listener) error {
	s.log.Debug("serving gRPC", "address", l.Addr())
	if err := s.grpc.Serve(l); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve gRPC on %s: %w", l.Addr(), err)
	}
	return nil
}

// Handler returns the HTTP side. /healthz answers 200 while the node runs, and
// /readyz while it can serve a linearizable read; otherwise 503, with the reason.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { report(w, s.health.alive()) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { report(w, s.health.ready(r.Context())) })
	return mux
}

func report(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // the prober may be gone
}

// Close closes the gRPC listeners and connections, and waits for their
// handlers. It does not wait for calls in flight: clients retry them on another
// member, with one effect.
func (s *Server) Close() error {
	s.stop()
	s.grpc.Stop()
	return nil
}
