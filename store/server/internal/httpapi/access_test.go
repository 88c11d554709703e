package httpapi_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/server/internal/httpapi"
)

// everyRoute returns a request line for each.
func everyRoute() (lines []string) {
	for pattern := range httpapi.Parameters() {
		lines = append(lines, strings.NewReplacer("{key...}", "k", "{session}", "1", "{fence}", "1.1.1").Replace(pattern))
	}
	return lines
}

func TestTokensAndTheirRights(t *testing.T) {
	t.Parallel()
	root := open(t, store.Options{Secret: kv.NewSecret()})
	for _, token := range []kv.Token{{}, kv.NewToken()} {
		stranger := root
		stranger.token = token
		for _, line := range everyRoute() {
			stranger.want(401, line, "").code("unauthenticated").hasHeader("WWW-Authenticate", `Bearer realm="rangestore"`)
		}
	}
	reader := root.as(kv.Grant{Name: "reader", Right: kv.RightRead})
	writer := root.as(kv.Grant{Name: "writer", Right: kv.RightWrite, Prefix: "a/"})
	writer.want(201, "PUT /v1/keys/a/1", "v", "Host: any.example")
	reader.want(200, "POST /v1/txn", `{"then":[{"op":"get","key":"a/1"}]}`).has(`"value":"v"`)
	reader.want(403, "PUT /v1/keys/a/1", "w").code("denied")
	for _, line := range []string{"GET /v1/keys/b", "PUT /v1/keys/b", "GET /v1/keys", "GET /v1/watch?prefix=a", "GET /v1/ranges?prefix=b"} {
		writer.want(403, line, "").code("denied")
	}
	writer.want(403, "POST /v1/ranges/split", `{"key":"a/1"}`).has("admin")
	session := root.want(201, "POST /v1/sessions", `{"ttl_ms":60000}`).field("session")
	writer.want(403, "DELETE /v1/sessions/"+session, "")
	writer.want(200, "GET /v1/sessions", "").is("")
}

func TestAPageOfAnotherOriginIsRefused(t *testing.T) {
	t.Parallel()
	p := solo(t)
	for _, headers := range [][]string{
		{"Sec-Fetch-Site: cross-site"},
		{"Sec-Fetch-Site: same-site"}, // another port of this machine
		{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"},
		{"Origin: http://page.example"},
		{"Origin: null"},
		{"Host: rebound.example:7421", "Origin: http://rebound.example:7421", "Sec-Fetch-Site: same-origin"},
		{"Host: localhost.example"},
	} {
		for _, line := range everyRoute() {
			p.want(403, line, "", headers...).code("cross_origin").hasHeader("Access-Control-Allow-Origin", "")
		}
	}
	p.want(403, "OPTIONS /v1/keys/k", "", "Origin: http://page.example", "Access-Control-Request-Method: PUT")
	for _, header := range []string{
		"Sec-Fetch-Site: same-origin", "Sec-Fetch-Site: none", "Origin: " + p.http.URL,
		"Host: localhost:1", "Host: [::1]:7421", "Host: KV.example.",
	} {
		p.want(200, "GET /v1/keys", "", header).is("").hasHeader("Rangestore-Lsn", "1").
			hasHeader("X-Content-Type-Options", "nosniff").hasHeader("Cross-Origin-Resource-Policy", "same-origin")
	}
	for line, headers := range map[string][]string{
		"GET /readyz": {"Host: probe.example"},
		"GET /":       {"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"},
	} {
		if resp, text := p.exchange(line, "", headers...); resp.StatusCode != http.StatusOK {
			t.Errorf("%s %q answered %d %.200s", line, headers, resp.StatusCode, text)
		}
	}
}

func TestBeyondLoopbackOnlyProbesGetByWithoutTLSAndTokens(t *testing.T) {
	t.Parallel()
	plain, secured := solo(t), open(t, store.Options{Secret: kv.NewSecret()})
	// No socket has this address: the requests only claim to have arrived there.
	exposed := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7421})
	for i, c := range []struct {
		store    *store.Store
		tls      *tls.ConnectionState
		insecure bool
		want     int
	}{
		{plain.store, nil, false, 403},
		{plain.store, new(tls.ConnectionState), false, 403},
		{secured.store, nil, false, 403},
		{secured.store, new(tls.ConnectionState), false, 200},
		{plain.store, nil, true, 200},
	} {
		srv := server.New(c.store, server.Options{Insecure: c.insecure})
		for path, want := range map[string]int{"/v1/keys": c.want, "/readyz": 200} {
			w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(exposed, http.MethodGet, "http://192.0.2.1"+path, nil)
			r.TLS = c.tls
			r.Header.Set("Authorization", "Bearer "+secured.token.Reveal())
			if srv.Handler().ServeHTTP(w, r); w.Code != want {
				t.Errorf("case %d: %s answered %d %s", i, path, w.Code, w.Body)
			}
		}
		check(t, srv.Close())
	}
}
