package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rangestore/rangestore/internal/testcert"
)

// certify NAME writes NAME.crt and NAME.key, self-signed for 127.0.0.1.
func certify(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(testcert.Write(ts.MkAbs(args[0]), net.IPv4(127, 0, 0, 1)))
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
