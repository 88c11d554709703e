package rpc

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/kv"
)

const (
	tokenKey    = "authorization"
	tokenScheme = "Bearer"
)

// IsLoopback reports whether a HOST:PORT stays on this machine. It looks up no
// name, since the answer could change: only "localhost" counts.
func IsLoopback(addr string) bool {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// credentialOptions says how a connection is encrypted, and who its calls are from.
func credentialOptions(target string, opts Options) ([]grpc.DialOption, error) {
	transport := insecure.NewCredentials()
	if opts.TLS != nil {
		transport = credentials.NewTLS(opts.TLS)
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(transport)}
	switch {
	case opts.Token.IsZero():
		return options, nil
	case opts.TLS == nil && !IsLoopback(target):
		return nil, fmt.Errorf("%w: %s is beyond loopback, where a token is only sent over TLS", kv.ErrInvalid, target)
	}
	return append(options, grpc.WithPerRPCCredentials(bearer{opts.Token})), nil
}

type bearer struct{ token kv.Token }

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{tokenKey: tokenScheme + " " + b.token.Reveal()}, nil
}

// RequireTransportSecurity leaves that to credentialOptions, which allows loopback.
func (bearer) RequireTransportSecurity() bool { return false }

// TokenOf returns the token that an incoming call carries, or [kv.ErrDenied].
func TokenOf(ctx context.Context) (kv.Token, error) {
	return BearerToken(metadata.ValueFromIncomingContext(ctx, tokenKey))
}

// BearerToken returns the token in the values of an authorization header, or [kv.ErrDenied].
func BearerToken(values []string) (kv.Token, error) {
	if len(values) == 0 {
		return kv.Token{}, fmt.Errorf("%w: the cluster needs a token, and the call carries none", kv.ErrDenied)
	}
	scheme, text, _ := strings.Cut(values[0], " ")
	token, err := kv.ParseToken(text)
	if err != nil || len(values) > 1 || !strings.EqualFold(scheme, tokenScheme) {
		return kv.Token{}, fmt.Errorf("%w: %s is not one %q and a token", kv.ErrDenied, tokenKey, tokenScheme)
	}
	return token, nil
}
