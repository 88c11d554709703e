package access

import (
	"context"
	"crypto/subtle"
	"fmt"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// Node is the backend that a [Checker] stands in front of.
type Node interface {
	backend.Backend
	// Tokens returns the table as this member has it now.
	Tokens() *Table
	// Confirm waits until the member has all that was committed before the call.
	Confirm(ctx context.Context) error
	// RangeSpan returns the bounds of a live or retired range, if it is known.
	RangeSpan(id uint64) (kv.Span, bool)
}

// Checker admits the holders of tokens to one node.
type Checker struct {
	node Node
	root Hash
}

// NewChecker returns the checker of a node with a secret, which must not be zero.
func NewChecker(node Node, secret kv.Secret) *Checker {
	return &Checker{node: node, root: HashOf(secret.Token())}
}

// Admit returns the node as the holder of token may use it. This is the one time
// that the token is hashed. A token that the member knows needs no quorum.
func (c *Checker) Admit(ctx context.Context, token kv.Token) (*Caller, error) {
	hash := HashOf(token)
	if subtle.ConstantTimeCompare(hash[:], c.root[:]) == 1 {
		return &Caller{c.node, RootPrincipal()}, nil
	}
	p := c.node.Tokens().Find(hash)
	if p == nil {
		// It may have been created a moment ago, by way of another member.
		if c.node.Confirm(ctx) != nil {
			return nil, fmt.Errorf("%w: the member does not know the token, and cannot ask a quorum", kv.ErrUnavailable)
		}
		p = c.node.Tokens().Find(hash)
	}
	if p == nil {
		return nil, fmt.Errorf("%w: the token is unknown: it was revoked, or is of another cluster", kv.ErrDenied)
	}
	return &Caller{c.node, p}, nil
}
