// Package extension is the contract between store/server and a further API on
// its port, such as store/etcdapi.
package extension

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
)

// API is a set of gRPC services behind the server's check of tokens. Methods are
// named "/service/method".
type API interface {
	// Register adds the services to one server.
	Register(r grpc.ServiceRegistrar, host Host)
	// IsOpen reports whether a method needs no token. Its requests must be small,
	// and it must not call [Host.BackendOf].
	IsOpen(method string) bool
	// TokenOf returns the token that a call carries.
	TokenOf(ctx context.Context) (kv.Token, error)
	// Refusal words an error with which the server itself ends a call.
	Refusal(err error) error
}

// Host is what a server gives to an [API].
type Host struct {
	// Store is the node that is served.
	Store *store.Store
	// BackendOf returns the store with the rights of whoever makes a call.
	BackendOf func(ctx context.Context) backend.Backend
	// Encrypted says that the port has TLS.
	Encrypted bool
}
