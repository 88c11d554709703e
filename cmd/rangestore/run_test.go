package main

import (
	"bytes"
	"context"
	"io"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

// shell runs commands in this process, against some endpoints.
type shell struct {
	t         *testing.T
	endpoints []string
	stdin     io.Reader
}

// exits runs a command, checks its exit code and returns all that it printed.
func (s shell) exits(want int, args ...string) string {
	s.t.Helper()
	var out bytes.Buffer
	if got := s.run(s.t.Context(), &out, &out, args...); got != want {
		s.t.Fatalf("%.64q exits with %d, want %d: %s", args, got, want, &out)
	}
	return out.String()
}

func (s shell) run(ctx context.Context, stdout, stderr io.Writer, args ...string) int {
	return run(ctx, append([]string{"--endpoints", strings.Join(s.endpoints, ",")}, args...), s.stdin, stdout, stderr)
}

func newShell(t *testing.T, opts storetest.Options) (shell, *storetest.Cluster) {
	t.Parallel()
	cluster := storetest.New(t, opts)
	return shell{t: t, endpoints: cluster.Endpoints()}, cluster
}

func contains(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q lacks %q", got, want)
	}
}

func TestBinaryKeysSurviveAndNeverReachTheTerminalRaw(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{})
	const key, value, name = "k\x1b[2J\xfe\u009b", "\x00\xff\r", "n\x1b\a"
	sh.exits(0, "put", key, value)
	if got := sh.exits(0, "get", key); got != value {
		t.Errorf("get printed %q, want %q", got, value)
	}
	contains(t, sh.exits(0, "get", key, "--json"), `{"key_base64":"axtbMkr+wps=","value_base64":"AP8N",`)

	sh.exits(0, "lease", "acquire", key, "--name", name)
	sh.stdin = strings.NewReader(`{"then": [{"op": "scan", "prefix": ""}]}`)
	for _, out := range []string{
		sh.exits(0, "scan"), sh.exits(0, "txn"), sh.exits(0, "range", "list"), sh.exits(4, "del", key),
		sh.exits(3, "get", key+"x"), sh.exits(2, key),
	} {
		contains(t, out, `k\x1b[2J`)
		if strings.ContainsAny(out, "\x00\x1b\a\r\u009b") {
			t.Errorf("raw control character in %q", out)
		}
	}
}

type endless struct{ read int }

func (e *endless) Read(p []byte) (int, error) {
	clear(p)
	e.read += len(p)
	return len(p), nil
}

func TestLimits(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{})
	contains(t, sh.exits(1, "put", strings.Repeat("k", kv.MaxKeySize+1), "v"), "8 KiB")
	contains(t, sh.exits(1, "put", kv.Reserved+"k", "v"), "reserved")

	input := &endless{}
	sh.stdin = input
	contains(t, sh.exits(1, "put", "k"), "2 MiB")
	if input.read > kv.MaxValueSize+1 {
		t.Errorf("read %d bytes of a value that cannot be stored", input.read)
	}
	sh.exits(3, "get", "k")

	sh.stdin = io.LimitReader(input, kv.MaxValueSize)
	sh.exits(0, "put", "k")
	if got := len(sh.exits(0, "get", "k")); got != kv.MaxValueSize {
		t.Errorf("got %d bytes back, want %d", got, kv.MaxValueSize)
	}
}

func TestLeaseCommandsLeaveNoSession(t *testing.T) {
	sh, cluster := newShell(t, storetest.Options{})
	bystander, err := cluster.Client().NewSession(t.Context(), "bystander", time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := bystander.Acquire(t.Context(), kv.Prefix("c/")); err != nil {
		t.Fatal(err)
	}
	fence := strings.TrimSpace(sh.exits(0, "lease", "acquire", "a/", "--ttl", "1h"))
	sh.exits(4, "lease", "acquire", "a/", "--ttl", "1h")
	sh.exits(0, "lease", "release", fence)
	sh.exits(0, "lease", "acquire", "b/", "--ttl", "1h")
	sh.exits(0, "lease", "revoke", "")

	sessions, err := cluster.Client().Sessions(t.Context())
	if err != nil || len(sessions) != 1 || sessions[0].ID != bystander.ID() {
		t.Errorf("sessions are %+v, %v; want only the bystander's", sessions, err)
	}
}

func TestWithoutAQuorum(t *testing.T) {
	sh, cluster := newShell(t, storetest.Options{Nodes: 3})
	sh.endpoints = sh.endpoints[:1]
	sh.exits(0, "put", "k", "before")
	sh.exits(0, "get", "k")
	cluster.Stop(1)
	cluster.Stop(2)

	sh.exits(5, "put", "k", "during", "--timeout", "1s")
	contains(t, sh.exits(0, "get", "k", "--stale"), "before")
	contains(t, sh.exits(0, "status"), "unhealthy")

	cluster.Start(1)
	contains(t, sh.exits(0, "get", "k", "--timeout", "30s"), "before")
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

// deafAfter relays to target, and drops all answers once it has passed on marker.
func deafAfter(t *testing.T, target, marker string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var relays sync.WaitGroup
	t.Cleanup(func() { _ = l.Close(); relays.Wait() })
	var deaf atomic.Bool
	relay := func(caller net.Conn) {
		defer func() { _ = caller.Close() }()
		node, err := net.Dial("tcp", target)
		if err != nil {
			t.Error(err)
			return
		}
		defer func() { _ = node.Close() }()
		relays.Go(func() {
			_, _ = io.Copy(writerFunc(func(p []byte) {
				if !deaf.Load() {
					_, _ = caller.Write(p)
				}
			}), node)
		})
		_, _ = io.Copy(node, io.TeeReader(caller, writerFunc(func(p []byte) {
			deaf.CompareAndSwap(false, bytes.Contains(p, []byte(marker)))
		})))
	}
	relays.Go(func() {
		for caller, err := l.Accept(); err == nil; caller, err = l.Accept() {
			relays.Go(func() { relay(caller) })
		}
	})
	return l.Addr().String()
}

func TestALostAnswerIsAnUnknownOutcome(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{})
	relayed := shell{t: t, endpoints: []string{deafAfter(t, sh.endpoints[0], "unanswered")}}
	relayed.exits(6, "put", "k", "unanswered", "--timeout", "3s")
	contains(t, sh.exits(0, "get", "k", "--json"), `"value":"unanswered","create_lsn":2,"mod_lsn":2,"version":1`)
}

func TestTimeoutDoesNotBoundAStream(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{})
	value := strings.Repeat("v", kv.MaxValueSize)
	for _, key := range []string{"a", "b", "c"} {
		sh.exits(0, "put", key, value)
	}
	const timeout = 2 * time.Second
	printed, errs := 0, new(bytes.Buffer)
	stall := sync.OnceFunc(func() { time.Sleep(timeout) })
	slowReader := writerFunc(func(p []byte) {
		stall()
		printed += bytes.Count(p, []byte("\n"))
	})
	if code := sh.run(t.Context(), slowReader, errs, "scan", "--timeout", timeout.String()); code != 0 || printed != 3 {
		t.Errorf("scan printed %d of 3 lines and exits with %d: %s", printed, code, errs)
	}
}

func TestHistogram(t *testing.T) {
	var h histogram
	for ms := range 1000 {
		h.add(time.Duration(ms+1) * time.Millisecond)
	}
	for share, want := range map[float64]float64{0.5: 500, 0.99: 990} {
		if got := h.milliseconds(share); math.Abs(got-want) > want/100 {
			t.Errorf("share %v is at %v ms, want %v", share, got, want)
		}
	}
}

func TestByteSize(t *testing.T) {
	for text, want := range map[string]byteSize{
		"4096": 4096, "256MiB": 256 << 20, "1 gib": 1 << 30, "1.5GB": 1.5e9,
		"": 0, "0": 0, "-1MB": 0, "1M": 0, "MiB": 0, "1,5GB": 0, "9999999999TiB": 0, "NaN B": 0,
	} {
		var got byteSize
		if err := got.UnmarshalText([]byte(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q is %d, %v; want %d", text, got, err, want)
		}
	}
}

func TestWatchSaysWhenHistoryIsGone(t *testing.T) {
	sh, _ := newShell(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 1 }})
	sh.exits(0, "put", "gone", "x")
	sh.exits(0, "del", "gone")
	sh.exits(0, "put", "kept", "y")
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for sh.run(ctx, io.Discard, io.Discard, "get", "gone", "--at", "2") == 0 {
		time.Sleep(10 * time.Millisecond)
	}

	var out, errs bytes.Buffer
	untilTheKey := writerFunc(func(p []byte) {
		if out.Write(p); bytes.Contains(p, []byte("kept")) {
			cancel()
		}
	})
	if code := sh.run(ctx, untilTheKey, &errs, "watch", "--from", "2", "--json"); code != 0 {
		t.Fatalf("watch exits with %d: %s", code, &errs)
	}
	contains(t, errs.String(), "history is gone")
	contains(t, out.String(), `{"lsn":4,"op":"reset","start":"","end":""}`+"\n"+`{"lsn":4,"op":"image","key":"kept","value":"y",`)
}
