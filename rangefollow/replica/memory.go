package replica

import (
	"bytes"
	"encoding/binary"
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
	tree *btree.BTreeG[entry]
}

// entry repeats the start of its key, so that a search seldom leaves the tree's nodes.
type entry struct {
	start [2]uint64
	key   []byte
	item  *kv.Item // nil in a key to search for, or to delete
}

func entryAt(key []byte) entry {
	var start [16]byte
	copy(start[:], key)
	return entry{start: [2]uint64{binary.BigEndian.Uint64(start[:8]), binary.BigEndian.Uint64(start[8:])}, key: key}
}

func less(a, b entry) bool {
	switch {
	case a.start[0] != b.start[0]:
		return a.start[0] < b.start[0]
	case a.start[1] != b.start[1]:
		return a.start[1] < b.start[1]
	}
	return bytes.Compare(a.key, b.key) < 0
}

func newMemory() *memory {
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
		var edits []entry
		m.copy().tree.Ascend(entryAt(span.Start), func(e entry) bool {
			if !span.Contains(e.key) {
				return false
			}
			edits = append(edits, entryAt(e.key))
			return true
		})
		m.apply(edits)
	}
}

func (m *memory) apply(edits []entry) {
	for turn := range slices.Chunk(edits, editsPerTurn) {
		m.mu.Lock()
		for _, e := range turn {
			if e.item == nil {
				m.tree.Delete(e)
			} else {
				m.tree.Set(e)
			}
		}
		m.mu.Unlock()
	}
}

type memoryBatch struct {
	target *memory
	erase  []kv.Span
	edits  []entry
}

// put copies the item, whose bytes may be a small part of a large message.
func (b *memoryBatch) put(item kv.Item) error {
	item = cloneItem(item)
	e := entryAt(item.Key)
	e.item = &item
	b.edits = append(b.edits, e)
	return nil
}

func (b *memoryBatch) delete(key []byte) error {
	b.edits = append(b.edits, entryAt(key))
	return nil
}

func (b *memoryBatch) commit(state, moves) (snapshot, error) {
	b.target.erase(b.erase)
	b.target.apply(b.edits)
	return b.target.snapshot()
}

func (*memoryBatch) close() error { return nil }

type memorySnapshot struct {
	tree *btree.BTreeG[entry]
}

func (s memorySnapshot) get(key []byte) (kv.Item, bool, error) {
	e, found := s.tree.Get(entryAt(key))
	if !found {
		return kv.Item{}, false, nil
	}
	return cloneItem(*e.item), true, nil
}

func (s memorySnapshot) ascend(span kv.Span, visit func(kv.Item) bool) error {
	s.tree.Ascend(entryAt(span.Start), func(e entry) bool { return span.Contains(e.key) && visit(cloneItem(*e.item)) })
	return nil
}

func (memorySnapshot) close() {}

// cloneItem makes one allocation. It gives nil for an empty value, as the wire does.
func cloneItem(item kv.Item) kv.Item {
	both, n := slices.Concat(item.Key, item.Value), len(item.Key)
	if item.Key, item.Value = both[:n:n], both[n:]; len(item.Value) == 0 {
		item.Value = nil
	}
	return item
}
