// Package server puts a store on the network: the Store service over gRPC,
// with reflection and health, and over HTTP a JSON API, the console, metrics and
// health checks. It opens no port of its own, and serves the listeners that it is given.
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
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/internal/extension"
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
	// Hosts are the DNS names by which plain HTTP may reach a store without a
	// secret, beside localhost and IP addresses. Any other could be a web page's own.
	Hosts []string
	// APIs are served on the gRPC port too.
	APIs []API
	// Metrics, if set, is served at /metrics. It is usually the registry that is
	// the store's [store.Options.Metrics].
	Metrics prometheus.Gatherer
}

// Server serves one store, which it does not own.
type Server struct {
	opts    Options
	checker *access.Checker // nil if no token is needed
	grpc    *grpc.Server
	apis    map[string]extension.API // by service, for those of Options.APIs
	health  *health
	stop    context.CancelFunc
	http    http.Handler
	// handlers are those of HTTP, and of calls that need a token, which gRPC does
	// not wait for. Closing keeps HTTP from adding to them once stop was called.
	handlers sync.WaitGroup
	closing  sync.Mutex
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
		opts: opts, checker: hidden.Of(s).Checker, openReads: semaphore.NewWeighted(maxOpenReads),
		health: &health{store: s, serving: serving}, stop: stop, apis: map[string]extension.API{},
	}
	wording := []grpc.ServerOption{grpc.ChainStreamInterceptor(srv.wordOverload)} // first, to be outermost
	workers := []grpc.ServerOption{grpc.NumStreamWorkers(streamWorkers)}
	srv.grpc = grpc.NewServer(slices.Concat(wording, workers, rpc.ServerOptions(), srv.securityOptions())...)
	rpc.RegisterByCaller(srv.grpc, srv.backendOf, s.StoreID)
	grpc_health_v1.RegisterHealthServer(rpc.AsStreams(srv.grpc), srv.health)
	srv.register(extension.Host{Store: s, BackendOf: srv.backendOf, Encrypted: opts.TLS != nil})
	reflection.Register(srv.grpc)
	srv.http = srv.newHandler()
	return srv
}

// ServeGRPC serves gRPC on l, and closes it. It returns nil once the server is closed.
// It refuses a listener beyond loopback unless there are both TLS and a secret.
func (s *Server) ServeGRPC(l net.Listener) error {
	if err := s.checkExposure(l.Addr(), s.opts.TLS != nil); err != nil {
		return errors.Join(err, l.Close())
	}
	s.opts.Logger.Debug("serving gRPC", "address", l.Addr())
	if err := s.grpc.Serve(rpc.LimitConnections(l)); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
		return fmt.Errorf("serve gRPC on %s: %w", l.Addr(), err)
	}
	return nil
}

// Close closes the gRPC listeners and connections, ends the requests of
// [Server.Handler], and waits for the handlers of both. It does not wait for calls
// in flight: clients retry them on another member, with one effect.
func (s *Server) Close() error {
	s.closing.Lock()
	s.stop()
	s.closing.Unlock()
	s.grpc.Stop()
	s.handlers.Wait()
	return nil
}
