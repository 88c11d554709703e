package etcdapi

import (
	"context"
	"errors"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
)

func (api) IsOpen(method string) bool { return method == pb.Auth_Authenticate_FullMethodName }

func (api) TokenOf(ctx context.Context) (kv.Token, error) {
	for _, key := range [...]string{rpctypes.TokenFieldNameGRPC, rpctypes.TokenFieldNameSwagger} {
		if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
			token, err := kv.ParseToken(strings.TrimPrefix(values[0], "Bearer "))
			if err != nil {
				return kv.Token{}, rpctypes.ErrGRPCInvalidAuthToken
			}
			return token, nil
		}
	}
	return kv.Token{}, rpctypes.ErrGRPCUserEmpty
}

func (api) Refusal(err error) error {
	switch {
	case errors.Is(err, kv.ErrDenied):
		return rpctypes.ErrGRPCInvalidAuthToken
	case errors.Is(err, kv.ErrInvalid): // a login that is too long
		return rpctypes.ErrGRPCRequestTooLarge
	}
	return toEtcd(err)
}

type authServer struct {
	pb.UnimplementedAuthServer
	*member
}

// Authenticate takes a token as the password, under any name, and hands it back as
// what later calls carry. So a login leaves no state, holds on every member, and
// ends when the token is revoked.
func (s authServer) Authenticate(ctx context.Context, req *pb.AuthenticateRequest) (*pb.AuthenticateResponse, error) {
	checker := hidden.Of(s.Store).Checker
	if checker == nil {
		return nil, rpctypes.ErrGRPCAuthNotEnabled
	}
	token, err := kv.ParseToken(req.GetPassword())
	if err != nil {
		return nil, rpctypes.ErrGRPCAuthFailed
	}
	switch _, err := checker.Admit(ctx, token); {
	case errors.Is(err, kv.ErrDenied):
		return nil, rpctypes.ErrGRPCAuthFailed
	case err != nil:
		return nil, err
	}
	return &pb.AuthenticateResponse{Header: s.header(s.local.LSN()), Token: token.Reveal()}, nil
}

func (s authServer) AuthStatus(context.Context, *pb.AuthStatusRequest) (*pb.AuthStatusResponse, error) {
	return &pb.AuthStatusResponse{Header: s.header(s.local.LSN()), Enabled: hidden.Of(s.Store).Checker != nil}, nil
}
