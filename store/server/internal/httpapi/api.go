// Package httpapi translates HTTP and JSON on to a backend. The file openapi.yaml
// describes it, and a test holds the two together. Tokens, origins and slow
// clients are the business of its caller and of package web.
package httpapi

import (
	"context"
	_ "embed" // for the description
	"net/http"

	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/web"
)

//go:embed openapi.yaml
var description []byte

// route is one operation. Every one also takes the parameter "timeout".
type route struct {
	pattern string
	serve   func(*call) error
	params  []string
}

var routes = []route{
	{"GET /v1/keys", (*call).scan, []string{"prefix", "start", "end", "limit", "keys_only", "at", "stale"}},
	{"GET " + web.KeyPath, (*call).get, []string{"raw", "at", "stale"}},
	{"PUT " + web.KeyPath, (*call).put, []string{"fence", "session"}},
	{"DELETE " + web.KeyPath, (*call).delete, []string{"fence"}},
	{"POST /v1/txn", (*call).txn, nil},
	{"GET /v1/watch", (*call).watch, []string{"prefix", "start", "end", "from", "image", "previous", "leases"}},

	{"GET /v1/ranges", (*call).listRanges, []string{"prefix", "start", "end", "stale"}},
	{"POST /v1/ranges/split", (*call).split, nil},
	{"POST /v1/ranges/merge", (*call).merge, nil},
	{"POST /v1/ranges/guard", (*call).guard, nil},
	{"POST /v1/ranges/unguard", (*call).unguard, nil},
	{"POST /v1/ranges/revoke", (*call).revoke, nil},

	{"GET /v1/sessions", (*call).listSessions, nil},
	{"POST /v1/sessions", (*call).openSession, nil},
	{"GET /v1/sessions/{session}", (*call).getSession, nil},
	{"DELETE /v1/sessions/{session}", (*call).endSession, nil},
	{"POST /v1/sessions/{session}/renew", (*call).renewSession, nil},

	{"POST /v1/leases", (*call).acquire, nil},
	{"DELETE /v1/leases/{fence}", (*call).release, nil},
	{"POST /v1/leases/{fence}/renew", (*call).renewLease, nil},
	{"POST /v1/leases/{fence}/transfer", (*call).transfer, nil},

	{"GET /v1/status", (*call).status, nil},
}

// Routes returns the handlers by their patterns. BackendOf returns the store with
// the rights of whoever makes a request.
func Routes(backendOf func(context.Context) backend.Backend) map[string]web.HandlerFunc {
	return routesWithin(backendOf, semaphore.NewWeighted(maxMemory), semaphore.NewWeighted(maxMemory))
}

func routesWithin(backendOf func(context.Context) backend.Backend, memory, watchMemory *semaphore.Weighted) map[string]web.HandlerFunc {
	handlers := map[string]web.HandlerFunc{}
	for _, route := range routes {
		handlers[route.pattern] = func(w http.ResponseWriter, r *http.Request) error {
			c := &call{w: w, r: r, store: backendOf(r.Context()), share: share{memory: memory}, gathered: share{memory: watchMemory}}
			defer c.share.release()
			defer c.gathered.release()
			if c.query = parseQuery(r.URL.RawQuery, route.params); c.query.err != nil {
				return c.query.err
			}
			return route.serve(c)
		}
	}
	return handlers
}

// ServeDescription answers with the OpenAPI description.
func ServeDescription(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, err := w.Write(description)
	return err
}
