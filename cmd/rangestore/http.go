package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	stdlog "log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/rpc"
)

// What an HTTP client may take. Package web paces its reading of the answer.
const (
	headerTimeout  = 10 * time.Second
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
	// maxHeaderSize holds two of the longest keys, percent-encoded.
	maxHeaderSize = 64 << 10
	// hangUpTimeout is how long the last answers get when the port closes.
	hangUpTimeout = time.Second
)

// serveHTTP serves handler on l until ctx ends, over TLS unless config is nil.
func serveHTTP(ctx context.Context, l net.Listener, config *tls.Config, handler http.Handler, log hclog.Logger) error {
	srv := &http.Server{
		Handler: handler, ErrorLog: stdlog.New(httpLog{log}, "", 0), MaxHeaderBytes: maxHeaderSize,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: requestTimeout, IdleTimeout: idleTimeout,
	}
	log.Info("serving HTTP", "addr", l.Addr().String())
	if l = rpc.LimitConnections(l); config != nil {
		l = tls.NewListener(l, config) // outermost, or net/http would not know of it
	}
	served := make(chan error, 1)
	go func() { served <- srv.Serve(l) }()
	select {
	case err := <-served:
		return errors.Join(fmt.Errorf("serving HTTP: %w", err), srv.Close())
	case <-ctx.Done():
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), hangUpTimeout)
	defer cancel()
	if srv.Shutdown(last) != nil {
		_ = srv.Close() // on whoever is still not reading
	}
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving HTTP: %w", err)
	}
	return nil
}

// httpLog passes on net/http's complaints. Any TCP probe fails a TLS handshake,
// so those are no warnings.
type httpLog struct{ log hclog.Logger }

func (l httpLog) Write(line []byte) (int, error) {
	level, text := hclog.Warn, strings.TrimSpace(string(line))
	if strings.HasPrefix(text, "http: TLS handshake error") {
		level = hclog.Debug
	}
	l.log.Log(level, text)
	return len(line), nil
}
