package fsm

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Tokens returns the tokens as of the last commit.
func (m *Machine) Tokens() *access.Table {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current.tokens
}

// RangeSpan returns the bounds of a live or retired range, if it is still known.
func (m *Machine) RangeSpan(id uint64) (kv.Span, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r := m.current.ranges.get(id)
	return kv.Span{Start: r.GetStart(), End: r.GetEnd()}, r != nil
}

func readTokens(r *reader) *access.Table {
	var all []*access.Principal
	for key, data := range r.entries(spaceSpan(spaceTokens)) {
		token := new(statepb.Token)
		if !r.decode(data, token) || !wellFormedToken(token) {
			r.fail(fmt.Errorf("%w: token %d is malformed", kv.ErrDamaged, keyNumber(key, 0)))
			break
		}
		all = append(all, access.NewPrincipal(token))
	}
	return access.NewTable(all)
}

func wellFormedToken(token *statepb.Token) bool {
	return token.Grant != nil && len(token.Hash) == len(access.Hash{})
}

func named(name string) func(*access.Principal) bool {
	return func(p *access.Principal) bool { return p.Grant.Name == name }
}

func (b *batch) createToken(cmd *kvpb.CreateToken) error {
	all := b.tokens.All()
	switch {
	case slices.ContainsFunc(all, named(cmd.Grant.Name)):
		return fmt.Errorf("%w: there is a token named %q already", kv.ErrInvalid, cmd.Grant.Name)
	case b.tokens.Find(access.Hash(cmd.Hash)) != nil:
		return fmt.Errorf("%w: there is a token with this hash already", kv.ErrInvalid)
	case len(all) >= kv.MaxTokens:
		return backend.Exceeded("number of tokens", kv.MaxTokens)
	}
	b.meta.LastToken++
	token := &statepb.Token{Id: b.meta.LastToken, Grant: cmd.Grant, Hash: cmd.Hash}
	b.store(stateKey(spaceTokens, token.Id), token)
	b.tokens = access.NewTable(append(all, access.NewPrincipal(token)))
	return nil
}

// revokeToken leaves the token's sessions to expire, as nobody can renew them.
// Ending them all here would be a command without a bound.
func (b *batch) revokeToken(cmd *kvpb.RevokeToken, by *access.Principal) error {
	all := b.tokens.All()
	i := slices.IndexFunc(all, named(cmd.Name))
	if i < 0 {
		return fmt.Errorf("%w: there is no token named %q", kv.ErrNotFound, cmd.Name)
	}
	if !by.Governs(all[i].Grant) {
		return by.Beyond(fmt.Sprintf("token %q", cmd.Name))
	}
	b.delete(stateKey(spaceTokens, all[i].Id))
	b.tokens = access.NewTable(slices.Delete(all, i, i+1))
	return nil
}

func (v *View) listTokens(by *access.Principal, resp *kvpb.Response) {
	for _, p := range v.tokens.All() {
		if by.Governs(p.Grant) {
			resp.Grants = append(resp.Grants, proto.CloneOf(p.Grant))
		}
	}
}
