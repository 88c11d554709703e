// Package web is what the HTTP ports of a node and of a follower share: routing
// that leaves keys alone, the one shape of errors, the guard against other
// origins, and the limits on slow clients.
package web

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	keysPath = "/v1/keys/"
	// KeyPath is the pattern of the path of one key. Its path value "key" is the
	// bytes that were sent, whatever slashes and dots they have.
	KeyPath = keysPath + "{key...}"
)

// HandlerFunc answers a request, or returns the error to answer it with. One
// that fails after it has begun to answer breaks the connection instead, so
// that a part is not taken for the whole.
type HandlerFunc func(w http.ResponseWriter, r *http.Request) error

// Mux is an [http.ServeMux] that refuses in the one shape of errors, and does
// not redirect the key "a//b" to "a/b".
type Mux struct {
	paths   *http.ServeMux
	methods map[string]methods // by the pattern of the path
}

// NewMux returns a mux without routes.
func NewMux() *Mux {
	m := &Mux{paths: http.NewServeMux(), methods: map[string]methods{}}
	m.paths.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteError(w, r, &Error{http.StatusNotFound, "no_route", fmt.Sprintf("there is no route %.64q", r.URL.Path)})
	})
	return m
}

// Handle adds a route, given as "METHOD /path" in the notation of
// [http.ServeMux]. GET also serves HEAD. The root is "/{$}".
func (m *Mux) Handle(route string, handle HandlerFunc) {
	method, path, _ := strings.Cut(route, " ")
	if m.methods[path] == nil {
		m.methods[path] = methods{}
		m.paths.Handle(path, m.methods[path])
	}
	if m.methods[path][method] = handle; method == http.MethodGet {
		m.methods[path][http.MethodHead] = handle
	}
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if key, ok := strings.CutPrefix(r.URL.Path, keysPath); ok {
		// A ServeMux cleans the escaped path, so leave nothing in it to clean.
		escaped := *r.URL
		escaped.RawPath = keysPath + strings.ReplaceAll(url.PathEscape(key), ".", "%2E")
		r = r.WithContext(r.Context())
		r.URL = &escaped
	}
	m.paths.ServeHTTP(w, r)
}

// methods holds the handlers of one path.
type methods map[string]HandlerFunc

func (m methods) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	handle := m[r.Method]
	if handle == nil {
		allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
		w.Header().Set("Allow", allowed)
		WriteError(w, r, &Error{http.StatusMethodNotAllowed, "method_not_allowed", "this route takes " + allowed})
		return
	}
	paced := pace(w, r)
	defer paced.finish()
	switch err := handle(paced, r); {
	case err != nil && paced.begun:
		panic(http.ErrAbortHandler) // net/http's way to break a connection; it logs nothing
	case err != nil:
		WriteError(paced, r, err)
	}
}
