package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/server/internal/httpapi"
)

var errClosed = fmt.Errorf("the server is %w", kv.ErrClosed)

// Handler returns the HTTP side: the JSON API under /v1/, the console, metrics and
// health checks. Serve it at the root, and not behind an [http.ServeMux], which
// would redirect the key "a//b" to "a/b".
//
// On an address beyond loopback it answers only health checks, unless the
// connection has TLS and the store a secret, or [Options.Insecure] is set.
func (s *Server) Handler() http.Handler { return s.http }

func (s *Server) newHandler() http.Handler {
	mux := web.NewMux()
	mux.Handle("GET /healthz", s.probe(func(context.Context) error { return s.health.alive() }))
	mux.Handle("GET /readyz", s.probe(s.health.ready))
	mux.Handle("GET /v1/openapi.yaml", s.public(httpapi.ServeDescription))
	for route, handle := range httpapi.Routes(s.backendOf) {
		mux.Handle(route, s.withToken(handle))
	}
	s.metricsRoutes(mux)
	s.profileRoutes(mux)
	s.routeConsole(mux)
	return web.Guard(s.untilClose(mux))
}

// untilClose makes [Server.Close] end the requests of next, and wait for them.
func (s *Server) untilClose(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancelCause(r.Context())
		defer cancel(nil)
		if s.enter() {
			defer s.handlers.Done()
			defer context.AfterFunc(s.health.serving, func() { cancel(errClosed) })()
		} else {
			cancel(errClosed)
		}
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// enter counts a handler, unless the server is closed.
func (s *Server) enter() bool {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.health.serving.Err() != nil {
		return false
	}
	s.handlers.Add(1)
	return true
}

// probe answers anybody, and so gives the reason only if the store has no secret.
func (s *Server) probe(check func(context.Context) error) web.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		err := check(r.Context())
		if err == nil {
			_, err = fmt.Fprintln(w, "ok")
			return err
		}
		if s.checker != nil {
			err = kv.ErrUnavailable
		}
		return &web.Error{Status: http.StatusServiceUnavailable, Code: "unavailable", Message: err.Error()}
	}
}

// public is for a route that needs no token, because it serves nothing of the store's.
func (s *Server) public(handle web.HandlerFunc) web.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) error {
		if s.health.serving.Err() != nil {
			return errClosed
		}
		if addr, ok := r.Context().Value(http.LocalAddrContextKey).(net.Addr); ok {
			if err := s.checkExposure(addr, r.TLS != nil); err != nil {
				return &web.Error{Status: http.StatusForbidden, Code: "denied", Message: err.Error()}
			}
		}
		if s.checker == nil && r.TLS == nil { // no certificate of ours has a stranger's name
			if err := web.CheckHost(r, s.opts.Hosts); err != nil {
				return err
			}
		}
		return handle(w, r)
	}
}

// withToken checks the token before the body is read, and ends the request's
// context when the token is revoked. The handler may call [Server.backendOf].
func (s *Server) withToken(handle web.HandlerFunc) web.HandlerFunc {
	return s.public(func(w http.ResponseWriter, r *http.Request) error {
		if s.checker == nil {
			return handle(w, r)
		}
		caller, err := s.admit(r.Context(), func(context.Context) (kv.Token, error) {
			return rpc.BearerToken(r.Header.Values("Authorization"))
		})
		if errors.Is(err, kv.ErrDenied) {
			return &web.Error{Status: http.StatusUnauthorized, Code: "unauthenticated", Message: err.Error()}
		} else if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(context.WithValue(r.Context(), callerKey{}, caller))
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			if caller.AwaitRevocation(ctx) {
				cancel(access.ErrRevoked)
			}
		}()
		defer func() {
			cancel(nil)
			<-watched
		}()
		return handle(w, r.WithContext(ctx))
	})
}

// withAdmin is [Server.withToken] for an admin without a prefix.
func (s *Server) withAdmin(handle web.HandlerFunc) web.HandlerFunc {
	return s.withToken(func(w http.ResponseWriter, r *http.Request) error {
		if caller, ok := r.Context().Value(callerKey{}).(*access.Caller); ok {
			if err := caller.MayOperate(); err != nil {
				return err
			}
		}
		return handle(w, r)
	})
}
