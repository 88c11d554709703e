package peer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func dialTCP(ctx context.Context, addr string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func openPort(t *testing.T, store string, timeline uint64) *Port {
	t.Helper()
	dir, err := nodedir.Open(t.TempDir())
	must(t, err)
	if store != "" {
		must(t, dir.Enter(store, timeline, nil))
	}
	l := listen(t)
	p := Open(Config{Listener: l, Dial: dialTCP, Dir: dir, Name: "n", Addr: l.Addr().String(), Logger: hclog.NewNullLogger()})
	t.Cleanup(func() { must(t, errors.Join(p.Close(), dir.Close())) })
	return p
}

// introduce tells from where to is, and returns its id.
func introduce(t *testing.T, from, to *Port) string {
	t.Helper()
	id := to.cfg.Dir.NodeID()
	must(t, from.cfg.Dir.Remember(id, to.cfg.Name, to.cfg.Addr))
	return id
}

// carries checks that the next connection of l is the one that dial opens.
func carries(t *testing.T, l net.Listener, dial func(context.Context, string) (net.Conn, error), target string) {
	t.Helper()
	out, err := dial(t.Context(), target)
	must(t, err)
	_, err = io.WriteString(out, "payload")
	must(t, errors.Join(err, out.Close()))
	in, err := l.Accept()
	must(t, err)
	got, err := io.ReadAll(in)
	must(t, errors.Join(err, in.Close()))
	if string(got) != "payload" {
		t.Errorf("received %q", got)
	}
}

func TestKindsShareOnePort(t *testing.T) {
	a, b := openPort(t, "s", 1), openPort(t, "s", 1)
	id := introduce(t, a, b)
	carries(t, b.RaftListener(), a.DialRaft, id)
	must(t, b.RaftListener().Close())
	if _, err := b.RaftListener().Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Accept after Close: %v", err)
	}
	carries(t, b.RPCListener(), a.DialRPC, id)
	carries(t, b.GossipListener(), a.DialGossip, id)
}

func TestOnlySurveysCrossStores(t *testing.T) {
	for _, tc := range []struct {
		store    string
		timeline uint64
		says     string
	}{{"other", 1, "wrong store"}, {"s", 2, "timeline 2"}, {"", 0, "not both joined"}} {
		a, b := openPort(t, "s", 1), openPort(t, tc.store, tc.timeline)
		id := introduce(t, a, b)
		for _, dial := range []func(context.Context, string) (net.Conn, error){a.DialRaft, a.DialRPC, a.DialGossip} {
			if _, err := dial(t.Context(), id); err == nil || !strings.Contains(err.Error(), tc.says) {
				t.Errorf("got %v, want %q", err, tc.says)
			}
		}
		carries(t, b.SurveyListener(), a.DialSurvey, b.cfg.Addr)
	}
}

func TestNewNodeAtAnOldAddressIsNotTheOldNode(t *testing.T) {
	a, b := openPort(t, "s", 1), openPort(t, "s", 1)
	if _, err := a.DialRaft(t.Context(), "old"); err == nil || !strings.Contains(err.Error(), "no address") {
		t.Errorf("got %v", err)
	}
	must(t, a.cfg.Dir.Remember("old", "n", b.cfg.Addr))
	if _, err := a.DialRaft(t.Context(), "old"); err == nil || !strings.Contains(err.Error(), "in the place of node old") {
		t.Errorf("got %v", err)
	}
	carries(t, b.RaftListener(), a.DialRaft, introduce(t, a, b))
}

func TestBadCallersAreHungUpOn(t *testing.T) {
	a, b := openPort(t, "s", 1), openPort(t, "s", 1)
	id := introduce(t, a, b)
	encode := func(h hello) []byte {
		var buf bytes.Buffer
		must(t, writeHello(&buf, h))
		return buf.Bytes()
	}
	newer := encode(a.hello(kindRaft, id))
	newer[len(magic)]++
	if _, err := readHello(bytes.NewReader(newer)); !errors.Is(err, kv.ErrVersion) {
		t.Errorf("a newer hello: %v", err)
	}
	for name, sent := range map[string][]byte{
		"other protocol": []byte("GET / HTTP/1."),
		"oversized":      []byte(magic + "\x01\xff\xff"),
		"malformed":      []byte(magic + "\x01\x00\x01{"),
		"newer":          newer,
		"unknown kind":   encode(a.hello("telepathy", id)),
		"other store":    encode(hello{Kind: kindRaft, From: "x", To: id, Store: "other", Timeline: 1}),
	} {
		conn, err := dialTCP(t.Context(), b.cfg.Addr)
		must(t, err)
		_, err = conn.Write(sent)
		must(t, err)
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		must(t, conn.Close())
	}
	silent, err := dialTCP(t.Context(), b.cfg.Addr)
	must(t, err)
	carries(t, b.RaftListener(), a.DialRaft, id)
	must(t, silent.Close())
}

func TestDialGivesUpOnASilentPort(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := openPort(t, "s", 1).DialSurvey(ctx, listen(t).Addr().String()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}
