package access

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/kv"
)

// ErrRevoked answers the calls of a token that no longer exists.
var ErrRevoked = fmt.Errorf("%w: the token was revoked", kv.ErrDenied)

// Hash is all that a store keeps of a token. Tokens are 256 random bits, so a
// plain hash needs no salt, and the time that its lookup takes tells nothing.
type Hash [sha256.Size]byte

// HashOf returns the hash of a token.
func HashOf(token kv.Token) Hash { return sha256.Sum256([]byte(token.Reveal())) }

// Table is a store's tokens. It never changes, so it is read without a lock.
type Table struct {
	root     *Principal
	byID     map[uint64]*Principal
	byHash   map[Hash]*Principal
	replaced chan struct{}
}

// NewTable returns the table of the given principals.
func NewTable(principals []*Principal) *Table {
	t := &Table{
		root: RootPrincipal(), replaced: make(chan struct{}),
		byID: make(map[uint64]*Principal, len(principals)), byHash: make(map[Hash]*Principal, len(principals)),
	}
	for _, p := range principals {
		t.byID[p.Id], t.byHash[Hash(p.Hash)] = p, p
	}
	return t
}

// Principal returns the principal with an id, which may be [Root], or [ErrRevoked].
func (t *Table) Principal(id uint64) (*Principal, error) {
	if id == Root {
		return t.root, nil
	}
	if p := t.byID[id]; p != nil {
		return p, nil
	}
	return nil, ErrRevoked
}

// Find returns the principal whose token has the hash, or nil.
func (t *Table) Find(hash Hash) *Principal { return t.byHash[hash] }

// All returns the stored principals in the order of their names.
func (t *Table) All() []*Principal {
	return slices.SortedFunc(maps.Values(t.byID), func(a, b *Principal) int { return cmp.Compare(a.Grant.Name, b.Grant.Name) })
}

// Retire tells those who wait on t that a later table is in force. It is called once.
func (t *Table) Retire() { close(t.replaced) }
