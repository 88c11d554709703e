package web

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Guard keeps pages of other origins from reading or writing through next. No
// answer has a CORS header, and none may be framed, embedded, sniffed or cached.
func Guard(next http.Handler) http.Handler {
	origins := http.NewCrossOriginProtection()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		h.Set("Cache-Control", "no-store")
		// net/http lets reads pass, but their timing alone tells which keys exist.
		asWrite := &http.Request{Method: http.MethodPost, Host: r.Host, URL: r.URL, Header: r.Header}
		if origins.Check(asWrite) != nil && !followsLinkToRoot(r) {
			WriteError(w, r, &Error{http.StatusForbidden, "cross_origin", "a page of another origin may not use this port"})
			return
		}
		next.ServeHTTP(w, r)
	})
}

// followsLinkToRoot allows other sites to link to the console, whose page holds no data.
func followsLinkToRoot(r *http.Request) bool {
	return isRead(r) && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

// CheckHost is for a port that asks for no token. A page can point its own DNS
// name at such a port, and is then of the same origin. It cannot do that with an
// address, with localhost, or with one of the operator's names.
func CheckHost(r *http.Request, names []string) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	is := func(name string) bool { return strings.EqualFold(strings.TrimSuffix(host, "."), name) }
	if _, err := netip.ParseAddr(host); err == nil || host == "" || is("localhost") || slices.ContainsFunc(names, is) {
		return nil
	}
	return &Error{http.StatusForbidden, "cross_origin", fmt.Sprintf(
		"a port without tokens answers only to an IP address, localhost and the names given with --http-host, not to %.64q", host)}
}
