// Package access decides what a caller may do.
//
// A [Checker] turns a token into a backend that has only that token's rights.
// It checks all that can be told from a request alone, and stamps the request
// with its [Principal]. The state machine checks the rest, in log order: that
// the token still exists, whose sessions and client ids the request names, and
// which ranges its fences and boundaries stand for.
package access

import (
	"bytes"
	"fmt"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Root is the id of whoever has every right: the node's host, the holder of the
// cluster's secret, and any caller of a node that has no secret.
const Root = 0

// Principal is one token's identity and rights. It never changes.
type Principal struct {
	*statepb.Token
	span kv.Span // of the prefix, and so never open
}

// NewPrincipal returns the principal of a stored token.
func NewPrincipal(token *statepb.Token) *Principal {
	return &Principal{Token: token, span: kv.Prefix(string(token.GetGrant().GetPrefix())).Clip()}
}

// RootPrincipal returns the principal whose id is [Root].
func RootPrincipal() *Principal {
	return NewPrincipal(&statepb.Token{Id: Root, Grant: &kvpb.Grant{Right: kvpb.Grant_RIGHT_ADMIN}})
}

// Owns reports whether the principal may use what the given one has made.
func Owns(principal, owner uint64) bool { return principal == Root || principal == owner }

// Covers reports whether every user's key of span lies within the prefix, or a
// reserved span within the state of groups and pipelines whose names do.
func (p *Principal) Covers(span kv.Span) bool {
	if reserved.Is(span.Start) {
		return !p.confined() || reserved.Within(p.Grant.Prefix, span)
	}
	return bytes.Compare(span.Start, p.span.Start) >= 0 && bytes.Compare(span.Clip().End, p.span.End) <= 0
}

// Governs reports whether the prefix of grant lies within the principal's.
func (p *Principal) Governs(grant *kvpb.Grant) bool {
	return bytes.HasPrefix(grant.GetPrefix(), p.Grant.Prefix)
}

// Beyond returns the denial of something that reaches outside the prefix.
func (p *Principal) Beyond(what string) error {
	return fmt.Errorf("%w: %s reaches beyond prefix %q of token %q", kv.ErrDenied, what, p.Grant.Prefix, p.Grant.Name)
}

// facing returns the principal as a follower of span, which it covers, sees the
// store: among reserved keys, what it is shown is clipped to its share of those.
func (p *Principal) facing(span kv.Span) *Principal {
	if window, ok := reserved.Window(p.Grant.Prefix, span.Start); ok {
		return &Principal{Token: p.Token, span: window}
	}
	return p
}

func (p *Principal) confined() bool { return len(p.Grant.Prefix) > 0 }

func (p *Principal) has(right kvpb.Grant_Right) error {
	if p.Grant.Right < right {
		return fmt.Errorf("%w: this needs the %s right, and token %q has only %s",
			kv.ErrDenied, convert.Right(right), p.Grant.Name, convert.Right(p.Grant.Right))
	}
	return nil
}

func (p *Principal) hasKey(key []byte) error {
	within := bytes.HasPrefix(key, p.Grant.Prefix)
	if reserved.Is(key) {
		within = p.Covers(kv.Only(key))
	}
	if !within {
		return p.Beyond(fmt.Sprintf("key %.64q", key))
	}
	return nil
}

func (p *Principal) hasSpan(pb *kvpb.Span) error {
	if span := convert.Span(pb); !p.Covers(span) {
		return p.Beyond("span " + span.String())
	}
	return nil
}
