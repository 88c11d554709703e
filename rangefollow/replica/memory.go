package replica

import (
	"bytes"
	"slices"
	"sync"

	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
)

// editsPerTurn bounds how long one commit keeps the others of a set waiting.
const editsPerTurn = 512

// memory is storage in a copy-on-write B-tree. Copying a tree writes to it, so
// readers are given copies of their own, which nobody copies again.
//
// A commit edits the tree in turns. Another holding's snapshot may catch it half
// done, but is never read outside that holding's spans.
type memory struct {
	mu   sync.Mutex
	tree *btree.BTreeG[kv.Item]
}

func newMemory() *memory {
	less := func(a, b kv.Item) bool { return bytes.Compare(a.Key, b.Key) < 0 }
	return &memory{tree: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})}
}

func (m *memory) batch() batch  { return &memoryBatch{target: m} }
func (m *memory) durable() bool { return false }
func (m *memory) close() error  { return nil }

func (m *memory) stage(spans []kv.Span) (batch, error) {
	return &memoryBatch{target: m, erase: spans}, nil
}

func (m *memory) snapshot() (snapshot, error) { return m.copy(), nil }

func (m *memory) copy() memorySnapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return memorySnapshot{m.tree.Copy()}
}

func (m *memory) replace(_, next []*holding, erase spanset.Set) error {
	for _, h := range next {
		h.storage = m
	}
	m.erase(erase)
	return nil
}

func (m *memory) erase(spans []kv.Span) {
	for _, span := range spans {
		var edits []edit
		m.copy().tree.Ascend(kv.Item{Key: span.Start}, func(item kv.Item) bool {
			if !span.Contains(item.Key) {
				return false
			}
			edits = append(edits, edit{kv.Item{Key: item.Key}, true})
			return true
		})
		m.apply(edits)
	}
}

func (m *memory) apply(edits []edit) {
	for turn := range slices.Chunk(edits, editsPerTurn) {
		m.mu.Lock()
		for _, e := range turn {
			if e.deleted {
				m.tree.Delete(e.item)
			} else {
				m.tree.Set(e.item)
			}
		}
		m.mu.Unlock()
	}
}

type edit struct {
	item    kv.Item
	deleted bool
}

type memoryBatch struct {
	target *memory
	erase  []kv.Span
	edits  []edit
}

// put copies the item, whose bytes may be a small part of a large message.
func (b *memoryBatch) put(item kv.Item) error {
	b.edits = append(b.edits, edit{item: cloneItem(item)})
	return nil
}

func (b *memoryBatch) delete(key []byte) error {
	b.edits = append(b.edits, edit{kv.Item{Key: key}, true})
	return nil
}

func (b *memoryBatch) commit(state, moves) (snapshot, error) {
	b.target.erase(b.erase)
	b.target.apply(b.edits)
	return b.target.snapshot()
}

func (*memoryBatch) close() error { return nil }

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
