package peer

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

func openSecured(t *testing.T, secret kv.Secret) *Port {
	t.Helper()
	dir, err := nodedir.Open(t.TempDir())
	must(t, err)
	must(t, dir.Enter("the-store", 1, nil))
	config, err := NewTLS(secret)
	must(t, err)
	l := listen(t)
	p := Open(Config{Listener: l, Dial: dialTCP, TLS: config, Dir: dir, Name: "n", Addr: l.Addr().String(), Logger: hclog.NewNullLogger()})
	t.Cleanup(func() { must(t, errors.Join(p.Close(), dir.Close())) })
	return p
}

type recordedConn struct {
	net.Conn
	written *bytes.Buffer
}

func (c recordedConn) Write(b []byte) (int, error) {
	c.written.Write(b)
	return c.Conn.Write(b)
}

func TestASecretEncryptsEveryKindOfTraffic(t *testing.T) {
	secret := kv.NewSecret()
	a, b := openSecured(t, secret), openSecured(t, secret)
	var wire bytes.Buffer
	a.cfg.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		conn, err := dialTCP(ctx, addr)
		return recordedConn{conn, &wire}, err
	}
	id := introduce(t, a, b)
	carries(t, b.RaftListener(), a.DialRaft, id)
	carries(t, b.RPCListener(), a.DialRPC, id)
	carries(t, b.GossipListener(), a.DialGossip, id)
	carries(t, b.SurveyListener(), a.DialSurvey, b.cfg.Addr)
	for _, clear := range []string{"payload", "the-store", magic, id} {
		if wire.Len() == 0 || strings.Contains(wire.String(), clear) {
			t.Errorf("%q is among the %d bytes sent", clear, wire.Len())
		}
	}
}

func refusedWith(t *testing.T, p *Port, want error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		p.accepted.mu.Lock()
		got := p.accepted.err
		p.accepted.mu.Unlock()
		if errors.Is(got, want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the called node noted %v, want %v", got, want)
		}
	}
}

func TestBothEndsNameADisagreementAboutTheSecret(t *testing.T) {
	for _, c := range []struct {
		caller, called         kv.Secret
		callerSees, calledSees error
	}{
		{kv.NewSecret(), kv.NewSecret(), errOtherSecret, errOtherSecret},
		{kv.NewSecret(), kv.Secret{}, errNoSecret, errNeedsSecret},
		{kv.Secret{}, kv.NewSecret(), errNeedsSecret, errNoSecret},
	} {
		a, b := openSecured(t, c.caller), openSecured(t, c.called)
		if _, err := a.DialSurvey(t.Context(), b.cfg.Addr); !errors.Is(err, c.callerSees) || !errors.Is(a.Mismatch(), c.callerSees) {
			t.Errorf("the caller got %v and keeps %v, want %v", err, a.Mismatch(), c.callerSees)
		}
		refusedWith(t, b, c.calledSees)
	}
}

func TestTheCalledNodeChecksForItself(t *testing.T) {
	a, b := openSecured(t, kv.NewSecret()), openSecured(t, kv.NewSecret())
	a.cfg.TLS.VerifyConnection = nil
	if _, err := a.DialSurvey(t.Context(), b.cfg.Addr); err == nil {
		t.Error("a caller with another key was let in")
	}
	refusedWith(t, b, errOtherSecret)
	a.cfg.TLS.Certificates = []tls.Certificate{}
	if _, err := a.DialSurvey(t.Context(), b.cfg.Addr); err == nil {
		t.Error("a caller with no key was let in")
	}
}
