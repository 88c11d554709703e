package web

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// pipeListener hands out one end of a pipe, whose deadlines follow a bubble's clock.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error {
	l.close()
	return nil
}

func (pipeListener) Addr() net.Addr { return new(net.UnixAddr) }

// handleOne sends request to handle, and returns the client's end and what handle will return.
func handleOne(t *testing.T, route, request string, handle HandlerFunc) (net.Conn, <-chan error) {
	mux, handled := NewMux(), make(chan error, 1)
	mux.Handle(route, func(w http.ResponseWriter, r *http.Request) error {
		handled <- handle(w, r)
		return nil
	})
	near, far := net.Pipe()
	conns, srv := make(chan net.Conn, 1), &http.Server{Handler: mux}
	conns <- far
	go func() { _ = srv.Serve(pipeListener{conns, sync.OnceFunc(func() { close(conns) })}) }()
	t.Cleanup(func() {
		if err := errors.Join(near.Close(), srv.Close()); err != nil {
			t.Error(err)
		}
		time.Sleep(patience) // net/http lingers over a connection that it closes
	})
	if _, err := io.WriteString(near, request); err != nil {
		t.Fatal(err)
	}
	return near, handled
}

func TestASlowClientIsCutOffAndAQuietStreamIsNot(t *testing.T) {
	const get = "GET /x HTTP/1.1\r\nHost: localhost\r\n\r\n"
	send := func(w http.ResponseWriter, _ *http.Request) error {
		_, err := io.WriteString(w, "event")
		return errors.Join(err, http.NewResponseController(w).Flush())
	}
	wantCutOff := func(t *testing.T, handled <-chan error) {
		began := time.Now()
		if err := <-handled; !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != patience {
			t.Errorf("the handler got %v after %v", err, time.Since(began))
		}
	}
	synctest.Test(t, func(t *testing.T) {
		_, handled := handleOne(t, "GET /x", get, send)
		wantCutOff(t, handled)
	})
	synctest.Test(t, func(t *testing.T) {
		const put = "PUT /x HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf"
		_, handled := handleOne(t, "PUT /x", put, func(_ http.ResponseWriter, r *http.Request) error {
			_, err := io.ReadAll(r.Body)
			return err
		})
		wantCutOff(t, handled)
	})
	synctest.Test(t, func(t *testing.T) {
		conn, handled := handleOne(t, "GET /x", get, func(w http.ResponseWriter, r *http.Request) error {
			first := send(w, r)
			time.Sleep(10 * patience)
			return errors.Join(first, send(w, r), r.Context().Err())
		})
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		if err := <-handled; err != nil {
			t.Errorf("a quiet stream got %v", err)
		}
	})
}
