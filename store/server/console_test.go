package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

// What the page makes of these answers is tested in a browser, in package integration.

func consoleOf(t *testing.T, s *store.Store) func(path string) *httptest.ResponseRecorder {
	srv := server.New(s, server.Options{})
	t.Cleanup(func() {
		if err := srv.Close(); err != nil {
			t.Error(err)
		}
	})
	return func(path string) *httptest.ResponseRecorder {
		w := httptest.NewRecorder()
		srv.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
		return w
	}
}

func TestConsoleGivesAStrangerOnlyItsFiles(t *testing.T) {
	secret := kv.NewSecret()
	cluster := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	get := consoleOf(t, cluster.Store(0))
	for path, want := range map[string]int{
		"/":                       http.StatusOK,
		"/console/main.js":        http.StatusOK,
		"/console/absent.js":      http.StatusNotFound,
		"/console/..%2Ffiles.go":  http.StatusNotFound,
		"/console/data/cluster":   http.StatusUnauthorized,
		"/console/data/ranges":    http.StatusUnauthorized,
		"/console/data/followers": http.StatusUnauthorized,
		"/console/data/pipelines": http.StatusUnauthorized,
	} {
		if got := get(path); got.Code != want {
			t.Errorf("%s: %d %.200s, want %d", path, got.Code, got.Body, want)
		}
	}
	policy := get("/").Header().Get("Content-Security-Policy")
	if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "require-trusted-types-for") || strings.Contains(policy, "unsafe") {
		t.Errorf("the page's policy is %q", policy)
	}
}

func TestConsoleListsRangesThatFillSeveralPages(t *testing.T) {
	cluster := storetest.New(t, storetest.Options{})
	var cuts [][]byte
	for i := range 2 * kv.MaxResultSize / kv.MaxKeySize / 3 {
		cuts = append(cuts, fmt.Appendf(nil, "%04d%s", i, strings.Repeat("k", kv.MaxKeySize-4)))
	}
	if err := cluster.Client().Split(t.Context(), cuts...); err != nil {
		t.Fatal(err)
	}
	lines := bytes.Split(bytes.TrimSpace(consoleOf(t, cluster.Store(0))("/console/data/ranges").Body.Bytes()), []byte("\n"))[1:]
	if len(lines) != len(cuts)+1 {
		t.Fatalf("%d ranges are listed, want %d", len(lines), len(cuts)+1)
	}
	for i, cut := range cuts {
		var row struct{ End string }
		if err := json.Unmarshal(lines[i], &row); err != nil || row.End != string(cut) {
			t.Fatalf("range %d ends at %.8q, want %.8q: %v", i, row.End, cut, err)
		}
	}
}
