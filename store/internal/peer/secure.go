package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// The ways in which two nodes can disagree about the secret.
var (
	errOtherSecret = fmt.Errorf("%w: the other node has a different secret", kv.ErrDenied)
	errNoSecret    = fmt.Errorf("%w: this node has a secret, and the other node has none", kv.ErrDenied)
	errNeedsSecret = fmt.Errorf("%w: the other node has a secret, and this node has none", kv.ErrDenied)
)

const (
	// tlsHandshakeRecord is the first byte that a node with a secret sends.
	tlsHandshakeRecord = 0x16
	// maxTurnedAway bounds what is read from a caller that has been refused.
	maxTurnedAway = 16 << 10
	// mismatchLife is how long a disagreement is reported, and not logged again.
	mismatchLife = 10 * time.Second
)

// NewTLS returns the mutual TLS of the nodes that share secret, or nil for none.
//
// They all derive the same key, and accept exactly that key. The certificate
// only carries it: no name, issuer or date is looked at, so nothing expires and
// no clock matters.
func NewTLS(secret kv.Secret) (*tls.Config, error) {
	if secret.IsZero() {
		return nil, nil
	}
	seed, err := hkdf.Key(sha256.New, []byte(secret.Reveal()), nil, "rangestore peer identity 1", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	private := ed25519.NewKeyFromSeed(seed)
	public := private.Public().(ed25519.PublicKey)
	template := new(x509.Certificate)
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// This skips the chain of issuers. The handshake still proves that the
		// other end holds the key of the certificate that it shows.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errOtherSecret
			}
			return nil
		},
	}, nil
}

// secure returns conn as one end of TLS, or as it is if the node has no secret.
func (p *Port) secure(conn net.Conn, end func(net.Conn, *tls.Config) *tls.Conn) (net.Conn, error) {
	if p.cfg.TLS == nil {
		return conn, nil
	}
	secured := end(conn, p.cfg.TLS)
	err := secured.Handshake()
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == magic[:len(header.RecordHeader)] {
		return nil, errNoSecret
	}
	// The one alert that nodes send each other is for the wrong key.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		return nil, fmt.Errorf("%w, or is not a node (%w)", errOtherSecret, err)
	}
	return securedConn{secured}, err
}

// securedConn closes without TLS's farewell, which would wait for a frozen peer.
// Every protocol inside has its own framing, and so notices being cut short.
type securedConn struct{ *tls.Conn }

func (c securedConn) Close() error { return c.NetConn().Close() }

// turnAway lets a caller know that only one of the two has a secret, and nothing
// else. It then reads on, since closing on unread bytes could reset the answer.
func (p *Port) turnAway(conn net.Conn) {
	if writeHello(conn, hello{Secured: p.cfg.TLS != nil}) == nil {
		_, _ = io.CopyN(io.Discard, conn, maxTurnedAway) // until the caller hangs up
	}
}

// mismatch is the latest disagreement about the secret in one direction.
type mismatch struct {
	mu  sync.Mutex
	err error
	at  time.Time
}

// note logs err if it is a disagreement, and none was logged lately.
func (p *Port) note(m *mismatch, addr string, err error) {
	if !errors.Is(err, kv.ErrDenied) {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil || time.Since(m.at) > mismatchLife {
		m.err, m.at = fmt.Errorf("%s: %w", addr, err), time.Now()
		p.cfg.Logger.Warn("a peer does not share this node's secret", "peer", addr, "error", err)
	}
}

// Mismatch names a node that was dialled lately and disagrees about the secret, or is nil.
func (p *Port) Mismatch() error {
	p.dialled.mu.Lock()
	defer p.dialled.mu.Unlock()
	if time.Since(p.dialled.at) > 2*mismatchLife {
		return nil
	}
	return p.dialled.err
}
