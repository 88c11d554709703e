package server

import (
	"net/http"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rangestore/rangestore/internal/web"
)

// maxScrapes bounds the scrapes under way. One more gets a 503.
const maxScrapes = 8

// metricsRoutes asks for any token: metrics hold no key, value or name.
func (s *Server) metricsRoutes(mux *web.Mux) {
	if s.opts.Metrics == nil {
		return
	}
	scrape := promhttp.HandlerFor(s.opts.Metrics, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		// A broken collector of the host's must not hide the store's metrics.
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      s.opts.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	})
	mux.Handle("GET /metrics", s.withToken(func(w http.ResponseWriter, r *http.Request) error {
		scrape.ServeHTTP(w, r)
		return nil
	}))
}
