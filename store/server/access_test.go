package server_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

func openStore(t *testing.T, secret kv.Secret) *store.Store {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Secret: secret})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

var errNoSocket = errors.New("this listener has no socket")

// wildcard claims an address beyond loopback, and binds none.
type wildcard struct{}

func (wildcard) Addr() net.Addr                                 { return &net.TCPAddr{IP: net.IPv4zero, Port: 7420} }
func (wildcard) Accept() (net.Conn, error)                      { return nil, errNoSocket }
func (wildcard) Close() error                                   { return nil }
func (wildcard) Listen(string) (net.Listener, error)            { return nil, errNoSocket }
func (wildcard) Dial(context.Context, string) (net.Conn, error) { return nil, errNoSocket }

func TestTheClientPortBeyondLoopbackNeedsTLSAndTokens(t *testing.T) {
	open, secured := openStore(t, kv.Secret{}), openStore(t, kv.NewSecret())
	for i, c := range []struct {
		store *store.Store
		opts  server.Options
		want  error
	}{
		{open, server.Options{}, kv.ErrInvalid},
		{open, server.Options{TLS: new(tls.Config)}, kv.ErrInvalid},
		{secured, server.Options{}, kv.ErrInvalid},
		{secured, server.Options{TLS: new(tls.Config)}, errNoSocket},
		{open, server.Options{Insecure: true}, errNoSocket},
	} {
		srv := server.New(c.store, c.opts)
		if err := errors.Join(srv.ServeGRPC(wildcard{}), srv.Close()); !errors.Is(err, c.want) {
			t.Errorf("case %d gave %v, want %v", i, err, c.want)
		}
	}
}

func TestThePeerPortBeyondLoopbackNeedsASecret(t *testing.T) {
	for _, addr := range []string{":7422", "0.0.0.0:7422", "[::]:7422", "192.0.2.1:7422", "localhost.example:7422"} {
		opts := store.Options{Dir: filepath.Join(t.TempDir(), "new"), Peer: addr, Advertise: "127.0.0.1:7422", Network: wildcard{}}
		if _, err := store.Open(opts); !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), "secret") {
			t.Errorf("%s gave %v", addr, err)
		}
		if _, err := os.Stat(opts.Dir); err == nil {
			t.Errorf("refusing %s made the directory", addr)
		}
		insecure, secured := opts, opts
		insecure.Insecure, secured.Secret = true, kv.NewSecret()
		for _, opts := range []store.Options{insecure, secured} {
			if _, err := store.Open(opts); !errors.Is(err, errNoSocket) || strings.Contains(fmt.Sprintf("%v %#v", opts, opts), "rangestore-secret") {
				t.Errorf("%+v gave %v", opts, err)
			}
		}
	}
}

func TestATokenIsNotSentInClearTextBeyondLoopback(t *testing.T) {
	// Dial connects only on the first call, and none is made.
	_, err := client.Dial(client.Options{Endpoints: []string{"192.0.2.1:7420"}, Token: kv.NewToken()})
	if !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), "TLS") {
		t.Fatalf("got %v", err)
	}
}

func TestHealthOfASecuredNodeGivesNoReason(t *testing.T) {
	s := openStore(t, kv.NewSecret())
	srv := server.New(s, server.Options{})
	check(t, errors.Join(s.Close(), srv.Close()))
	for _, path := range []string{"/healthz", "/readyz"} {
		w := httptest.NewRecorder()
		srv.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		if w.Code != http.StatusServiceUnavailable || w.Body.String() != `{"code":"unavailable","error":"unavailable"}`+"\n" {
			t.Errorf("%s answered %d %q", path, w.Code, w.Body)
		}
	}
}

func TestReadyNamesAWrongOrMissingSecret(t *testing.T) {
	secrets := []kv.Secret{kv.NewSecret(), {}, {}}
	secrets[1], secrets[2] = secrets[0], secrets[0]
	cluster := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) { o.Secret = secrets[i] }})
	names := func(node int, cause string) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); ; {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			err := cluster.Store(node).Ready(ctx)
			cancel()
			if errors.Is(err, kv.ErrUnavailable) && strings.Contains(err.Error(), cause) {
				return
			}
			if err == nil || time.Now().After(deadline) {
				t.Fatalf("Ready gave %v, want it to say %q", err, cause)
			}
		}
	}
	secrets[2] = kv.NewSecret()
	cluster.Restart(2)
	names(2, "different secret")
	secrets = append(secrets, kv.Secret{})
	names(cluster.Add(), "this node has none")
}
