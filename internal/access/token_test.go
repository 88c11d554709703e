package access_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

func TestATokenWorksAtOnceAndEndsAtOnceOnEveryMember(t *testing.T) {
	s := newSecured(t, 3)
	var texts []string
	for node := range 3 {
		token := s.token("app", kv.RightWrite, "a/")
		c := s.dial(node, token)
		check(t, second(c.Put(s.ctx, []byte("a/k"), []byte("kept on disk"))))
		check(t, s.Client().RevokeToken(s.ctx, "app"))
		denied(t, "a read on an open connection", second(c.Get(s.ctx, []byte("a/k"))))
		denied(t, "a new connection", s.dial(node, token).Ready(s.ctx))
		texts = append(texts, token.Reveal())
	}

	// A member that has not heard of a token must not call it unknown.
	behind := (s.Leader() + 1) % 3
	s.Isolate(behind)
	token, err := s.Store(s.Leader()).Client().CreateToken(s.ctx, kv.Grant{Name: "late", Right: kv.RightRead})
	check(t, err)
	late := s.dial(behind, token)
	briefly, cancel := context.WithTimeout(s.ctx, 1500*time.Millisecond)
	defer cancel()
	if err := late.Ready(briefly); !errors.Is(err, kv.ErrUnavailable) {
		t.Errorf("a member that is cut off answered a new token with %v", err)
	}
	s.Heal()
	check(t, late.Ready(s.ctx))

	s.Stop(0)
	var disk []byte
	check(t, filepath.WalkDir(s.Dir(0), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		disk = append(disk, data...)
		return err
	}))
	for _, text := range append(texts, s.secret.Reveal(), s.secret.Token().Reveal()) {
		if !bytes.Contains(disk, []byte("kept on disk")) || bytes.Contains(disk, []byte(text[len(text)-20:])) {
			t.Error("the directory should hold values, and no credential")
		}
	}
}

func TestRevokingEndsStreamsAndSessions(t *testing.T) {
	s := newSecured(t, 1)
	token := s.token("app", kv.RightAdmin, "a/")
	c, w := s.dial(0, token), s.wire(token)
	r, err := replica.Open(c, kv.Prefix("a/"), replica.Options{})
	check(t, err)
	defer func() { check(t, r.Close()) }()
	session, err := c.NewSession(s.ctx, "app", 6*time.Second)
	check(t, err)
	lease, err := session.Acquire(s.ctx, kv.Prefix("a/1/"))
	check(t, err)
	written, err := lease.Put(s.ctx, []byte("a/1/k"), nil)
	check(t, err)
	check(t, r.WaitFor(s.ctx, written.LSN))
	idle, err := w.Calls(w.ctx)
	check(t, err)
	check(t, second(idle.Header()))

	check(t, c.RevokeToken(s.ctx, "app")) // its own, and it hears the answer
	after, err := s.Client().Put(s.ctx, []byte("a/after"), nil)
	check(t, err)
	denied(t, "an idle stream", decode(second(idle.Recv())))
	denied(t, "a write", second(w.call(putRequest("a/k", 0))))
	for _, done := range []<-chan struct{}{r.Done(), lease.Context().Done()} {
		select {
		case <-done:
		case <-s.ctx.Done():
		}
	}
	denied(t, "the replica", r.Err())
	denied(t, "the session", context.Cause(session.Context()))
	if r.LSN() >= after.LSN {
		t.Errorf("the replica got to LSN %d, which came after the revocation", r.LSN())
	}
}

// lossyLink passes connections on to a member. While muted it drops what the
// member says, and takes no new connection.
type lossyLink struct {
	net.Listener
	muted atomic.Bool
	// dropped is closed once a connection has lost bytes, and passes no more.
	dropped chan struct{}
}

func newLossyLink(t *testing.T, member string) *lossyLink {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	l := &lossyLink{Listener: listener, dropped: make(chan struct{})}
	drop := sync.OnceFunc(func() { close(l.dropped) })
	var running sync.WaitGroup
	t.Cleanup(func() {
		check(t, l.Close())
		running.Wait()
	})
	running.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", member)
			if err != nil {
				t.Error(errors.Join(err, near.Close()))
				return
			}
			running.Go(func() {
				if !l.muted.Load() {
					_, _ = io.Copy(far, near)
				}
				_, _ = near.Close(), far.Close()
			})
			running.Go(func() {
				buffer := make([]byte, 4096)
				for n, err := far.Read(buffer); err == nil && !l.muted.Load(); n, err = far.Read(buffer) {
					_, _ = near.Write(buffer[:n])
				}
				drop()
			})
		}
	})
	return l
}

func TestADenialDoesNotSettleAnEarlierAttempt(t *testing.T) {
	s := newSecured(t, 1)
	link := newLossyLink(t, s.Endpoints()[0])
	c, err := client.Dial(client.Options{Endpoints: []string{link.Addr().String()}, Token: s.token("app", kv.RightWrite, "")})
	check(t, err)
	defer func() { check(t, c.Close()) }()
	check(t, second(c.Put(s.ctx, []byte("first"), nil)))

	link.muted.Store(true)
	outcome := make(chan error, 1)
	go func() { outcome <- second(c.Put(s.ctx, []byte("k"), nil)) }()
	for errors.Is(second(s.Client().Get(s.ctx, []byte("k"))), kv.ErrNotFound) {
		time.Sleep(time.Millisecond)
	}
	check(t, s.Client().RevokeToken(s.ctx, "app"))
	<-link.dropped
	link.muted.Store(false)
	if err := <-outcome; !errors.Is(err, kv.ErrOutcomeUnknown) || errors.Is(err, kv.ErrDenied) || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("a write that happened ended as %v", err)
	}
}

func TestTokensAreListedWithinThePrefixAndBadOnesRefused(t *testing.T) {
	s := newSecured(t, 1)
	c := s.dial(0, s.token("team", kv.RightAdmin, "a/"))
	s.token("elsewhere", kv.RightRead, "a")
	app := kv.Grant{Name: "app", Right: kv.RightWrite, Prefix: "a/\xff"}
	token, err := c.CreateToken(s.ctx, app)
	check(t, err)
	for _, bad := range []kv.Grant{app, {Right: kv.RightRead}, {Name: "x", Right: "root"}, {Name: "a b", Right: kv.RightRead}} {
		if _, err := c.CreateToken(s.ctx, bad); !errors.Is(err, kv.ErrInvalid) {
			t.Errorf("%v gave %v", bad, err)
		}
	}
	if err := c.RevokeToken(s.ctx, token.Reveal()); !errors.Is(err, kv.ErrInvalid) || strings.Contains(err.Error(), token.Reveal()[20:40]) {
		t.Errorf("a token in place of its name gave %v", err)
	}
	short := &kvpb.CreateToken{Grant: &kvpb.Grant{Name: "x", Right: kvpb.Grant_RIGHT_READ}, Hash: []byte("short")}
	if _, err := s.wire(s.secret.Token()).call(&kvpb.Request{Op: &kvpb.Request_CreateToken{CreateToken: short}}); !errors.Is(err, kv.ErrInvalid) {
		t.Errorf("a short hash gave %v", err)
	}
	want := []kv.Grant{app, {Name: "team", Right: kv.RightAdmin, Prefix: "a/"}}
	if got, err := c.Tokens(s.ctx); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v, want %v", got, err, want)
	}
}
