package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// securityFlags belong to serve.
type securityFlags struct {
	SecretFile string `placeholder:"FILE" help:"The cluster's secret, from 'rangestore secret'. Peers then use mutual TLS, and clients need tokens."`
	TLSCert    string `name:"tls-cert" placeholder:"FILE" help:"The certificate chain of the client and HTTP ports, in PEM."`
	TLSKey     string `name:"tls-key" placeholder:"FILE" help:"Its private key, in PEM."`
	Insecure   bool   `help:"Listen beyond loopback even without a secret or TLS."`
}

// security is what a node's ports are protected with.
type security struct {
	secret   kv.Secret
	tls      *tls.Config // of the client and HTTP ports; may be nil
	insecure bool
}

// security reads the files that the flags name, once it has made sure that no
// port would be left open to strangers.
func (cmd *serveCmd) security() (s security, err error) {
	f := cmd.Security
	if (f.TLSCert == "") != (f.TLSKey == "") {
		return s, usageError{errors.New("--tls-cert and --tls-key go together")}
	}
	if s.insecure = f.Insecure; !f.Insecure && f.SecretFile == "" {
		err = loopbackOnly("--peer-addr", cmd.PeerAddr, "--secret-file, or else --insecure")
	}
	if !f.Insecure && (f.SecretFile == "" || f.TLSCert == "") {
		const needs = "--secret-file, --tls-cert and --tls-key, or else --insecure"
		err = cmp.Or(loopbackOnly("--client-addr", cmd.ClientAddr, needs), loopbackOnly("--http-addr", cmd.HTTPAddr, needs), err)
	}
	if err != nil {
		return s, err
	}
	if f.SecretFile != "" {
		if s.secret, err = kv.ReadSecret(f.SecretFile); err != nil {
			return s, fmt.Errorf("--secret-file: %w", err)
		}
	}
	if f.TLSCert != "" {
		certificate, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
		if err != nil {
			return s, fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		s.tls = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return s, nil
}

// loopbackOnly leaves an address that is malformed to whatever listens on it.
func loopbackOnly(flag, addr, needs string) error {
	if _, _, err := net.SplitHostPort(addr); err == nil && !rpc.IsLoopback(addr) {
		return usageError{fmt.Errorf("%s %s is beyond loopback, which needs %s", flag, addr, needs)}
	}
	return nil
}

// dialOptions reads the files that the flags name.
func (f clientFlags) dialOptions() (opts client.Options, err error) {
	opts = client.Options{Endpoints: f.Endpoints, Token: f.token}
	if f.TokenFile != "" && opts.Token.IsZero() {
		if opts.Token, err = kv.ReadToken(f.TokenFile); err != nil {
			return opts, fmt.Errorf("--token-file: %w", err)
		}
	}
	if f.CA != "" {
		pem, err := os.ReadFile(f.CA)
		if err != nil {
			return opts, fmt.Errorf("--ca: %w", err)
		}
		opts.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
		if !opts.TLS.RootCAs.AppendCertsFromPEM(pem) {
			return opts, fmt.Errorf("--ca: %s holds no certificate in PEM", f.CA)
		}
	}
	return opts, nil
}

// environment passes the flags on to the rangestore commands of a child process.
func (f clientFlags) environment() (env []string) {
	if f.TokenFile != "" {
		env = append(env, "RANGESTORE_TOKEN_FILE="+f.TokenFile)
	}
	if f.CA != "" {
		env = append(env, "RANGESTORE_CA="+f.CA)
	}
	return env
}
