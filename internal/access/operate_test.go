package access_test

import (
	"context"
	"errors"
	"testing"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// laggard is a member that hears of a revocation only when it asks a quorum.
type laggard struct {
	backend.Backend
	tokens, committed *access.Table
}

func (l *laggard) Tokens() *access.Table          { return l.tokens }
func (*laggard) RangeSpan(uint64) (kv.Span, bool) { return kv.Span{}, false }

func (l *laggard) Confirm(context.Context) error {
	if l.committed == nil {
		return kv.ErrUnavailable
	}
	l.tokens = l.committed
	return nil
}

func TestARevokedAdminCannotOperateThroughAMemberThatLags(t *testing.T) {
	s := newSecured(t, 1)
	token := kv.NewToken()
	hash := access.HashOf(token)
	admin := access.NewPrincipal(&statepb.Token{Id: 1, Hash: hash[:], Grant: &kvpb.Grant{Right: kvpb.Grant_RIGHT_ADMIN}})
	known := access.NewTable([]*access.Principal{admin})
	for name, operate := range map[string]func(*access.Caller) error{
		"verify": func(c *access.Caller) error { return second(c.Verify(s.ctx, new(kvpb.VerifyRequest))) },
		"remove": func(c *access.Caller) error {
			return second(c.RemoveMember(s.ctx, &kvpb.RemoveMemberRequest{Member: s.Store(0).ID(), Identify: true}))
		},
	} {
		for committed, want := range map[*access.Table]error{known: nil, access.NewTable(nil): kv.ErrDenied, nil: kv.ErrUnavailable} {
			caller, err := access.NewChecker(&laggard{hidden.Of(s.Store(0)).Backend, known, committed}, s.secret).Admit(s.ctx, token)
			check(t, err)
			if err := operate(caller); !errors.Is(err, want) {
				t.Errorf("%s gave %v, want %v", name, err, want)
			}
		}
	}
}
