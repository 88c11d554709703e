package replica

import (
	"bytes"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/kv"
)

// memory is storage in a copy-on-write B-tree. Copying a tree writes to it, so
// readers are given copies of their own, which nobody copies again.
type memory struct {
	tree *btree.BTreeG[kv.Item]
}

func newMemory() *memory {
	less := func(a, b kv.Item) bool { return bytes.Compare(a.Key, b.Key) < 0 }
	return &memory{btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func (m *memory) snapshot() snapshot { return memorySnapshot{m.tree.Copy()} }
func (m *memory) batch() batch       { return memoryBatch{m, m.tree.Copy()} }
func (m *memory) durable() bool      { return false }
func (m *memory) close() error       { return nil }

func (m *memory) stage(spans []kv.Span) (batch, error) {
	tree := m.tree.Copy()
	for _, span := range spans {
		m.tree.Ascend(kv.Item{Key: span.Start}, func(item kv.Item) bool {
			if !span.Contains(item.Key) {
				return false
			}
			tree.Delete(item)
			return true
		})
	}
	return memoryBatch{m, tree}, nil
}

type memoryBatch struct {
	target *memory
	tree   *btree.BTreeG[kv.Item]
}

// put copies the item, whose bytes may be a small part of a large message.
func (b memoryBatch) put(item kv.Item) error {
	b.tree.Set(cloneItem(item))
	return nil
}

func (b memoryBatch) delete(key []byte) error {
	b.tree.Delete(kv.Item{Key: key})
	return nil
}

func (b memoryBatch) commit(state, moves) (snapshot, error) {
	b.target.tree = b.tree
	return b.target.snapshot(), nil
}

func (memoryBatch) close() error { return nil }

type memorySnapshot struct {
	tree *btree.BTreeG[kv.Item]
}

func (s memorySnapshot) get(key []byte) (kv.Item, bool, error) {
	item, found := s.tree.Get(kv.Item{Key: key})
	return cloneItem(item), found, nil
}

func (s memorySnapshot) ascend(span kv.Span, visit func(kv.Item) bool) error {
	s.tree.Ascend(kv.Item{Key: span.Start}, func(item kv.Item) bool {
		return span.Contains(item.Key) && visit(cloneItem(item))
	})
	return nil
}

func (memorySnapshot) close() {}

// cloneItem gives nil for an empty value, as the wire does.
func cloneItem(item kv.Item) kv.Item {
	item.Key, item.Value = bytes.Clone(item.Key), append([]byte(nil), item.Value...)
	return item
}
