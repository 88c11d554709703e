package server

import (
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/store/server/internal/console"
)

// routeConsole serves the console's files to anybody, and its data by the token's rights.
func (s *Server) routeConsole(mux *web.Mux) {
	mux.Handle("GET /{$}", s.public(console.ServeFile))
	mux.Handle("GET /console/{file}", s.public(console.ServeFile))
	for route, handle := range console.New(s.backendOf, s.health.ready).Routes() {
		mux.Handle(route, s.withToken(handle))
	}
}
