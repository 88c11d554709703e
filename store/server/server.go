// Package server puts a store on the network: the Store service over gRPC,
// with reflection and health, and health checks over HTTP. It opens no port of
// its own, and serves the listeners that it is given.
//
// If the store has a secret, every call but a health check needs a token.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

// streamWorkers is how many goroutines are kept for calls, which spares each call
// the growing of a new stack. While all are busy, a call gets a goroutine of its own.
const streamWorkers = 256

// Options configures a [Server].
type Options struct {
	// Logger hears which addresses are served. Nil is silent.
	Logger hclog.Logger
	// TLS, if set, encrypts gRPC. [Server.Handler] is the host's to encrypt.
	TLS *tls.Config
	// Insecure allows a listener beyond loopback, even without TLS or a secret.
	Insecure bool
	// APIs are served on the gRPC port too.
	APIs []API
}

// Server serves one store, which it does not own.
type Server struct {
	opts    Options
	checker *access.Checker // nil if no token is needed
	grpc    *grpc.Server
	apis    map[string]API // by service, for those of Options.APIs
	health  *health
	stop    context.CancelFunc
	// handlers are those of calls that need a token, which gRPC does not wait for.
	handlers sync.WaitGroup
	// openReads counts the requests without a token that are being received.
	openReads *semaphore.Weighted
}

// New returns a server of s.
func New(s *store.Store, opts Options) *Server {
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	serving, stop := context.WithCancel(context.Background())
	srv := &Server{
		opts: opts, checker: s.Checker(), openReads: semaphore.NewWeighted(maxOpenReads),
		health: &health{store: s, serving: serving}, stop: stop, apis: map[string]API{},
	}
	wording := []grpc.ServerOption{grpc.ChainStreamInterceptor(srv.wordOverload)} // first, to be outermost
	workers := []grpc.ServerOption{grpc.NumStreamWorkers(streamWorkers)}
	srv.grpc = grpc.NewServer(slices.Concat(wording, workers, rpc.ServerOptions(), srv.securityOptions())...)
	rpc.RegisterByCaller(srv.grpc, srv.backendOf, s.StoreID)
	grpc_health_v1.RegisterHealthServer(rpc.AsStreams(srv.grpc), srv.health)
	for _, api := range opts.APIs {
		api.Register(apiRegistrar{srv, api}, Host{Store: s, BackendOf: srv.backendOf, Encrypted: opts.TLS != nil})
	}
	reflection.Register(srv.grpc)
	return srv
}

// ServeGRPC serves gRPC on l, and closes it. It returns nil once the server is closed.
// It refuses a listener beyond loopback unless there are both TLS and a secret.
func (s *Server) ServeGRPC(l net.Listener) error {
	if err := s.checkExposure(l.Addr()); err != nil {
		return errors.Join(err, l.Close())
	}
	s.opts.Logger.Debug("serving gRPC", "address", l.Addr())
	if err := s.grpc.Serve(rpc.LimitConnections(l)); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve gRPC on %s: %w", l.Addr(), err)
	}
	return nil
}

// Handler returns the HTTP side. /healthz answers 200 while the node runs, and
// /readyz while it can serve a linearizable read; otherwise 503. They need no token,
// and so give the reason only if the store has no secret.
func (s *Server) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { s.report(w, s.health.alive()) })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) { s.report(w, s.health.ready(r.Context())) })
	return mux
}

func (s *Server) report(w http.ResponseWriter, err error) {
	if err != nil && s.checker != nil {
		err = kv.ErrUnavailable
	}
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
	s.handlers.Wait()
	return nil
}
