package server

import (
	"context"
	"net/http"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/singleflight"

	"github.com/rangestore/rangestore/internal/web"
)

// metricsRoutes asks for any token: metrics hold no key, value or name.
func (s *Server) metricsRoutes(mux *web.Mux) {
	if s.opts.Metrics == nil {
		return
	}
	opts := promhttp.HandlerOpts{
		// A broken collector of the host's must not hide the store's metrics.
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      s.opts.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	// Scrapes share one gathering, which runs apart: a collector can hang with its disk.
	var gathering singleflight.Group
	mux.Handle("GET /metrics", s.withToken(func(w http.ResponseWriter, r *http.Request) error {
		select {
		case result := <-gathering.DoChan("", func() (any, error) { return s.opts.Metrics.Gather() }):
			gathered := func() ([]*dto.MetricFamily, error) { return result.Val.([]*dto.MetricFamily), result.Err }
			promhttp.HandlerFor(prometheus.GathererFunc(gathered), opts).ServeHTTP(w, r)
			return nil
		case <-r.Context().Done():
			return context.Cause(r.Context())
		}
	}))
}
