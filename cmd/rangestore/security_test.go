package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// certify NAME writes NAME.crt and NAME.key, self-signed for 127.0.0.1.
func certify(ts *testscript.TestScript, _ bool, args []string) {
	public, private, err := ed25519.GenerateKey(nil)
	ts.Check(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	ts.Check(err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	ts.Check(os.WriteFile(ts.MkAbs(args[0]+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
}

// fetchTLS CA URL waits for a GET over TLS to answer with 200.
func fetchTLS(ts *testscript.TestScript, _ bool, args []string) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ts.ReadFile(args[0])))
	c := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	eventually(ts, func() error {
		resp, err := c.Get(args[1])
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			err = errors.New(resp.Status)
		}
		return errors.Join(err, resp.Body.Close())
	})
}

// The flags are judged apart from listening, so that no port is opened here.
func TestServeBeyondLoopbackNeedsSecurityOrInsecure(t *testing.T) {
	const local, exposed = "127.0.0.1:1", "0.0.0.0:1"
	secret, tlsOnly := securityFlags{SecretFile: "s"}, securityFlags{TLSCert: "c", TLSKey: "k"}
	both := securityFlags{SecretFile: "s", TLSCert: "c", TLSKey: "k"}
	for _, c := range []struct {
		cmd     serveCmd
		refused bool
	}{
		{serveCmd{ClientAddr: "localhost:1", HTTPAddr: "[::1]:1", PeerAddr: local}, false},
		{serveCmd{ClientAddr: local, PeerAddr: exposed, Security: tlsOnly}, true},
		{serveCmd{ClientAddr: local, PeerAddr: exposed, Security: secret}, false},
		{serveCmd{ClientAddr: ":1", PeerAddr: local, Security: secret}, true},
		{serveCmd{ClientAddr: exposed, PeerAddr: local, Security: tlsOnly}, true},
		{serveCmd{ClientAddr: local, HTTPAddr: exposed, PeerAddr: local, Security: secret}, true},
		{serveCmd{ClientAddr: exposed, HTTPAddr: exposed, PeerAddr: exposed, Security: both}, false},
		{serveCmd{ClientAddr: exposed, HTTPAddr: exposed, PeerAddr: exposed, Security: securityFlags{Insecure: true}}, false},
	} {
		if _, err := c.cmd.security(); (exitCode(err) == exitUsage) != c.refused {
			t.Errorf("%+v gave %v", c.cmd, err)
		}
	}
}
