package server_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

const gzipMagic = "\x1f\x8b"

func fetchAs(t *testing.T, srv *server.Server, token kv.Token, path string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost"+path, nil)
	if !token.IsZero() {
		r.Header.Set("Authorization", "Bearer "+token.Reveal())
	}
	srv.Handler().ServeHTTP(w, r)
	return w
}

func TestMetricsAreForAnyTokenAndProfilesForAdmins(t *testing.T) {
	registry, secret := prometheus.NewRegistry(), kv.NewSecret()
	s := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret, o.Metrics = secret, registry }}).Store(0)
	srv := server.New(s, server.Options{Metrics: registry})
	defer func() { check(t, srv.Close()) }()
	tokens := map[string]kv.Token{}
	for _, grant := range []kv.Grant{
		{Name: "reader", Right: kv.RightRead, Prefix: "none/"}, {Name: "writer", Right: kv.RightWrite},
		{Name: "confined", Right: kv.RightAdmin, Prefix: "a/"}, {Name: "admin", Right: kv.RightAdmin},
	} {
		token, err := s.Client().CreateToken(t.Context(), grant)
		check(t, err)
		tokens[grant.Name] = token
	}
	for _, c := range []struct {
		who, path string
		status    int
		has       string
	}{
		{"nobody", "/metrics", 401, "unauthenticated"},
		{"reader", "/metrics", 200, `rangestore_has_leader{member="` + s.ID() + `"} 1`},
		{"nobody", "/debug/pprof/heap", 401, "unauthenticated"},
		{"writer", "/debug/pprof/", 403, "denied"},
		{"writer", "/debug/pprof/profile?seconds=1", 403, "denied"},
		{"confined", "/debug/pprof/heap", 403, "denied"},
		{"admin", "/debug/pprof/", 200, "\nheap\n"},
		{"admin", "/debug/pprof/heap", 200, gzipMagic},
		{"admin", "/debug/pprof/goroutine?debug=2", 200, t.Name()},
		{"admin", "/debug/pprof/profile?seconds=1", 200, gzipMagic},
		{"admin", "/debug/pprof/profile?seconds=301", 400, "from 1 to 300"},
		{"admin", "/debug/pprof/heap?seconds=5", 400, "only the CPU profile"},
		{"admin", "/debug/pprof/heap?debug=x", 400, "debug"},
		{"admin", "/debug/pprof/cmdline", 404, "no profile"},
	} {
		if got := fetchAs(t, srv, tokens[c.who], c.path); got.Code != c.status || !strings.Contains(got.Body.String(), c.has) {
			t.Errorf("%s gets %d %.200q at %s, want %d with %q", c.who, got.Code, got.Body, c.path, c.status, c.has)
		}
	}
	if _, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/", nil)); pattern != "" {
		t.Errorf("the host's default mux serves %s", pattern)
	}
}

func TestCloseEndsACPUProfile(t *testing.T) {
	srv := server.New(solo(t), server.Options{})
	if got := fetchAs(t, srv, kv.Token{}, "/metrics"); got.Code != http.StatusNotFound {
		t.Errorf("without a registry, /metrics gives %d", got.Code)
	}
	// The one that is refused shows that the other is running.
	answers := make(chan *httptest.ResponseRecorder, 2)
	for range 2 {
		go func() { answers <- fetchAs(t, srv, kv.Token{}, "/debug/pprof/profile?seconds=300") }()
	}
	wantUnavailable := func(reason string) {
		if got := <-answers; got.Code != http.StatusServiceUnavailable || !strings.Contains(got.Body.String(), reason) {
			t.Errorf("got %d %.200q, want 503 with %q", got.Code, got.Body, reason)
		}
	}
	wantUnavailable("already in use")
	check(t, srv.Close())
	check(t, pprof.StartCPUProfile(io.Discard))
	pprof.StopCPUProfile()
	wantUnavailable("closed")
}
