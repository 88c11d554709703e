package server

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
)

const (
	defaultProfileSeconds = 30
	maxProfileSeconds     = 300
	maxProfileDebug       = 2
)

// profileRoutes serves the process's profiles at net/http/pprof's paths. That
// package is not used: importing it would also serve them, to anybody, on the
// host's http.DefaultServeMux.
func (s *Server) profileRoutes(mux *web.Mux) {
	mux.Handle("GET /debug/pprof/{$}", s.withAdmin(listProfiles))
	mux.Handle("GET /debug/pprof/profile", s.withAdmin(serveCPUProfile))
	mux.Handle("GET /debug/pprof/{name}", s.withAdmin(serveProfile))
}

func listProfiles(w http.ResponseWriter, _ *http.Request) error {
	names := "profile\n"
	for _, p := range pprof.Profiles() {
		names += p.Name() + "\n"
	}
	_, err := fmt.Fprint(w, names)
	return err
}

func serveProfile(w http.ResponseWriter, r *http.Request) error {
	profile := pprof.Lookup(r.PathValue("name"))
	if profile == nil {
		return fmt.Errorf("%w: there is no profile %.64q; /debug/pprof/ lists them", kv.ErrNotFound, r.PathValue("name"))
	}
	if r.URL.Query().Has("seconds") { // or totals would be taken for a difference
		return fmt.Errorf("%w: only the CPU profile takes seconds; compare two of the others with pprof -diff_base", kv.ErrInvalid)
	}
	debug, err := numberIn(r, "debug", 0, 0, maxProfileDebug)
	if err != nil {
		return err
	}
	if debug == 0 {
		w.Header().Set("Content-Type", "application/octet-stream")
	}
	return profile.WriteTo(w, debug)
}

// serveCPUProfile collects the profile in memory, so that a slow reader cannot
// hold the process's one profiler.
func serveCPUProfile(w http.ResponseWriter, r *http.Request) error {
	seconds, err := numberIn(r, "seconds", defaultProfileSeconds, 1, maxProfileSeconds)
	if err != nil {
		return err
	}
	var profile bytes.Buffer
	if err := pprof.StartCPUProfile(&profile); err != nil {
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, err)
	}
	whole := wake.Sleep(r.Context(), time.Duration(seconds)*time.Second)
	if pprof.StopCPUProfile(); !whole {
		return context.Cause(r.Context())
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	_, err = profile.WriteTo(w)
	return err
}

// numberIn reads a parameter of the query.
func numberIn(r *http.Request, name string, absent, least, most int) (int, error) {
	text := cmp.Or(r.URL.Query().Get(name), strconv.Itoa(absent))
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%w: %s is %.32q, and must be from %d to %d", kv.ErrInvalid, name, text, least, most)
	}
	return n, nil
}
