// Package console is the web page of a node, and the data that only it asks for.
//
// The page polls one route for each of its panels, so a slow one holds up no
// other. Answers are JSON Lines, and may change with the page. Nothing is kept
// between requests, and everything is read through the caller's own backend, so
// the console shows what the token could have asked for anyway.
package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
)

const (
	// maxReports bounds the requests under way for each panel. More are refused.
	maxReports = 16
	// reportTimeout is how long a report waits for the store.
	reportTimeout = 10 * time.Second
)

// Console serves the data of one node's page.
type Console struct {
	backendOf func(context.Context) backend.Backend
	ready     func(context.Context) error
}

// New returns a console. BackendOf gives the store with the rights of a request's
// caller, and ready says why the node cannot serve a linearizable read, if it cannot.
func New(backendOf func(context.Context) backend.Backend, ready func(context.Context) error) *Console {
	return &Console{backendOf: backendOf, ready: ready}
}

// Routes returns the handlers of the data, which all need a caller.
func (c *Console) Routes() map[string]web.HandlerFunc {
	return map[string]web.HandlerFunc{
		"GET /console/data/cluster":   c.serve(c.reportCluster),
		"GET /console/data/ranges":    c.serve(reportRanges),
		"GET /console/data/followers": c.serve(reportFollowers),
		"GET /console/data/pipelines": c.serve(reportPipelines),
	}
}

// report writes the lines of one panel.
type report func(ctx context.Context, b backend.Backend, out *json.Encoder) error

func (c *Console) serve(write report) web.HandlerFunc {
	places := semaphore.NewWeighted(maxReports)
	return func(w http.ResponseWriter, r *http.Request) error {
		if !places.TryAcquire(1) {
			return fmt.Errorf("%w: %d consoles are being answered", kv.ErrOverloaded, maxReports)
		}
		defer places.Release(1)
		ctx, cancel := context.WithTimeout(r.Context(), reportTimeout)
		defer cancel()
		w.Header().Set("Content-Type", "application/jsonl")
		return write(ctx, c.backendOf(ctx), jsonform.NewEncoder(w))
	}
}

// grantOf returns the caller's rights, and whether it needed a token for them.
func grantOf(b backend.Backend) (grant kv.Grant, hasToken bool) {
	if caller, ok := b.(*access.Caller); ok {
		return caller.Grant(), true
	}
	return kv.Grant{Right: kv.RightAdmin}, false
}
