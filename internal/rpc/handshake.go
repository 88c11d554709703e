package rpc

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"

	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/kv"
)

// protocolVersion is the version of the Store service that this build speaks.
const protocolVersion = 1

// The metadata of calls and of response headers.
const (
	versionKey = "rangestore-version"
	storeKey   = "rangestore-store"
)

// Pin holds the id of the first store that any connection sharing it meets.
// From then on they refuse every other store. The zero Pin has met none.
type Pin struct {
	id atomic.Pointer[string]
}

// announce adds to ctx what a call needs of the member.
func (p *Pin) announce(ctx context.Context) context.Context {
	md := metadata.Pairs(versionKey, strconv.Itoa(protocolVersion))
	if id := p.id.Load(); id != nil {
		md.Set(storeKey, *id)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// meet checks a response header. The member has checked too, unless the call
// began before the first store was met.
func (p *Pin) meet(header metadata.MD) error {
	for _, id := range header.Get(storeKey) {
		p.id.CompareAndSwap(nil, &id)
		if want := *p.id.Load(); id != want {
			return wrongStore(id, want)
		}
	}
	return nil
}

// responseHeader is how a member of the given store introduces itself.
func responseHeader(storeID string) metadata.MD {
	md := metadata.Pairs(versionKey, strconv.Itoa(protocolVersion))
	if storeID != "" {
		md.Set(storeKey, storeID)
	}
	return md
}

// checkCaller refuses a call that needs a newer protocol or means another store.
func checkCaller(ctx context.Context, storeID string) error {
	for _, text := range metadata.ValueFromIncomingContext(ctx, versionKey) {
		version, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%w: %s is %.64q, which is not a number", kv.ErrInvalid, versionKey, text)
		}
		if version > protocolVersion {
			return fmt.Errorf("%w: the call needs protocol version %d, and this member speaks version %d",
				kv.ErrVersion, version, protocolVersion)
		}
	}
	for _, want := range metadata.ValueFromIncomingContext(ctx, storeKey) {
		if storeID != "" && want != "" && want != storeID {
			return wrongStore(storeID, want)
		}
	}
	return nil
}

func wrongStore(got, want string) error {
	return fmt.Errorf("%w: the member belongs to store %.64q, not %.64q", kv.ErrWrongStore, got, want)
}
