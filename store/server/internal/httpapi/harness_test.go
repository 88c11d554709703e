package httpapi_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/server/internal/httpapi"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// port is a node's HTTP port, as one user sees it.
type port struct {
	t      *testing.T
	ctx    context.Context
	store  *store.Store
	server *server.Server
	http   *httptest.Server
	token  kv.Token
}

func listen(t *testing.T, handler http.Handler) port {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	p := port{t: t, ctx: ctx, http: httptest.NewServer(handler)}
	p.http.Client().CheckRedirect = func(*http.Request, []*http.Request) error { return errors.New("redirected") }
	t.Cleanup(func() {
		cancel()
		p.http.Close()
	})
	return p
}

func serve(t *testing.T, s *store.Store) port {
	srv := server.New(s, server.Options{Hosts: []string{"kv.example"}})
	t.Cleanup(func() { check(t, srv.Close()) })
	p := listen(t, srv.Handler())
	p.store, p.server = s, srv
	return p
}

// serveBackend serves the routes alone, with 1 MiB for watches.
func serveBackend(t *testing.T, b backend.Backend) port {
	mux := web.NewMux()
	backendOf := func(context.Context) backend.Backend { return b }
	for route, handle := range httpapi.RoutesWithin(backendOf, semaphore.NewWeighted(httpapi.MaxMemory), semaphore.NewWeighted(1<<20)) {
		mux.Handle(route, handle)
	}
	return listen(t, mux)
}

// open serves a new store with every right.
func open(t *testing.T, opts store.Options) port {
	opts.Dir = t.TempDir()
	s, err := store.Open(opts)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	p := serve(t, s)
	check(t, s.Ready(p.ctx))
	if !opts.Secret.IsZero() {
		p.token = opts.Secret.Token()
	}
	return p
}

func solo(t *testing.T) port { return open(t, store.Options{}) }

func (p port) as(grant kv.Grant) port {
	var err error
	p.token, err = p.store.Client().CreateToken(p.ctx, grant)
	check(p.t, err)
	return p
}

// send takes "METHOD /path", and headers as "Name: value".
func (p port) send(line string, body io.Reader, headers ...string) *http.Response {
	p.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	req, err := http.NewRequestWithContext(p.ctx, method, p.http.URL+path, body)
	check(p.t, err)
	if !p.token.IsZero() {
		req.Header.Set("Authorization", "Bearer "+p.token.Reveal())
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Add(name, value); name == "Host" {
			req.Host = value
		}
	}
	resp, err := p.http.Client().Do(req)
	check(p.t, err)
	p.t.Cleanup(func() { check(p.t, resp.Body.Close()) })
	return resp
}

func (p port) exchange(line, body string, headers ...string) (*http.Response, string) {
	p.t.Helper()
	resp := p.send(line, strings.NewReader(body), headers...)
	text, err := io.ReadAll(resp.Body)
	check(p.t, err)
	return resp, string(text)
}

// answer is a response that has been read.
type answer struct {
	t      *testing.T
	header http.Header
	text   string
}

// want makes a request that must be answered with status, as the description says.
func (p port) want(status int, line, body string, headers ...string) answer {
	p.t.Helper()
	resp, text := p.exchange(line, body, headers...)
	if resp.StatusCode != status {
		p.t.Fatalf("%.80s %q answered %d %.200s, want %d", line, headers, resp.StatusCode, text, status)
	}
	conform(p.t, resp, body, text)
	return answer{p.t, resp.Header, text}
}

func (a answer) is(text string) answer {
	a.t.Helper()
	if strings.TrimSuffix(a.text, "\n") != text {
		a.t.Fatalf("got  %.400s\nwant %.400s", a.text, text)
	}
	return a
}

func (a answer) has(parts ...string) answer {
	a.t.Helper()
	for _, part := range parts {
		if !strings.Contains(a.text, part) {
			a.t.Fatalf("%.400s lacks %s", a.text, part)
		}
	}
	return a
}

func (a answer) hasHeader(name, value string) answer {
	a.t.Helper()
	if got := a.header.Get(name); got != value {
		a.t.Fatalf("%s is %q, want %q", name, got, value)
	}
	return a
}

func (a answer) code(code string) answer {
	a.t.Helper()
	return a.has(`{"code":"` + code + `","error":"`)
}

// field returns a number or a plain string.
func (a answer) field(name string) string {
	a.t.Helper()
	var fields map[string]json.RawMessage
	check(a.t, json.Unmarshal([]byte(a.text), &fields))
	return strings.Trim(string(fields[name]), `"`)
}
