package fsm

import (
	"bytes"
	"iter"
	"slices"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// pendingChanges is what a transaction has written so far, one change a key.
type pendingChanges struct {
	// Most transactions write one key, and build no tree for it.
	only  *change
	byKey btree.Map[string, *change]
	// writes and size count every write, also those that were overwritten.
	writes uint32
	size   int
}

func (p *pendingChanges) get(key []byte) *change {
	if p.only != nil && bytes.Equal(p.only.key, key) {
		return p.only
	}
	if p.byKey.Len() == 0 {
		return nil
	}
	c, _ := p.byKey.Get(string(key))
	return c
}

// set notes that v replaces before, which may itself be pending.
func (p *pendingChanges) set(v version, before head) {
	c := p.get(v.key)
	if c == nil {
		if c = (&change{before: before}); p.writes == 0 {
			p.only = c
		} else {
			p.tree().Set(string(v.key), c)
		}
	}
	c.version, c.ordinal = v, p.writes
	p.writes++
	p.size += len(v.key) + len(v.value)
}

// tree returns all the changes.
func (p *pendingChanges) tree() *btree.Map[string, *change] {
	if p.only != nil {
		p.byKey.Set(string(p.only.key), p.only)
		p.only = nil
	}
	return &p.byKey
}

// roomFor refuses a transaction whose records could not take size more bytes.
func (p *pendingChanges) roomFor(size int) error {
	if p.size+size > kv.MaxRecordsSize {
		return backend.Exceeded("size of the transaction's records", kv.MaxRecordsSize)
	}
	return nil
}

// net returns the changes in key order, without keys that came and went.
func (p *pendingChanges) net() []*change {
	changes := []*change{p.only}
	if p.only == nil {
		changes = p.byKey.Values()
	}
	return slices.DeleteFunc(changes, func(c *change) bool { return !c.exists() && !c.before.exists() })
}

// over lays the changes in span, deletions included, over its stored keys.
func (p *pendingChanges) over(span kv.Span, stored iter.Seq[version]) iter.Seq[version] {
	return func(yield func(version) bool) {
		changes := p.tree().Iter()
		valid := changes.Seek(string(span.Start))
		for v := range stored {
			for ; valid && bytes.Compare(changes.Value().key, v.key) < 0; valid = changes.Next() {
				if !yield(changes.Value().version) {
					return
				}
			}
			if valid && bytes.Equal(changes.Value().key, v.key) {
				v = changes.Value().version
				valid = changes.Next()
			}
			if !yield(v) {
				return
			}
		}
		for valid && span.Contains(changes.Value().key) && yield(changes.Value().version) {
			valid = changes.Next()
		}
	}
}
