package fsm

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"
)

const (
	// hotCacheSize bounds the cache. To make room, entries are dropped at random.
	hotCacheSize = 48 << 20
	// hotOverhead is about what an entry costs beyond its key and value.
	hotOverhead = 144
	// maxHotSize keeps one large item from pushing out many small ones.
	maxHotSize = 4 << 10
	// hotSlots is how many classes of keys have their last write noted.
	hotSlots = 1 << 17
)

// hotCache keeps the items that queries have read, since Pebble seeks a key that
// is often written in every table of L0. It serves all views of one state, old and
// new. A write does not touch the entries, and so waits for no reader.
type hotCache struct {
	seed maphash.Seed
	// written has the LSN of the last write to any key of a slot. It is set before
	// a view has that LSN. So if it is at or below the LSNs of two views, they
	// agree on the slot's keys.
	written [hotSlots]atomic.Uint64

	mu      sync.RWMutex
	entries map[string]*hotEntry
	size    int
}

// hotEntry is a key as the view at an LSN had it. It is never changed.
type hotEntry struct {
	head
	value []byte
	seen  uint64
}

func newHotCache() *hotCache {
	return &hotCache{seed: maphash.MakeSeed(), entries: map[string]*hotEntry{}}
}

func (c *hotCache) slot(key []byte) *atomic.Uint64 {
	return &c.written[maphash.Bytes(c.seed, key)%hotSlots]
}

// noteWrite must be called for every new version, in the order of their LSNs.
func (c *hotCache) noteWrite(key []byte, lsn uint64) { c.slot(key).Store(lsn) }

// get returns the latest version of key in r, which reads the view at lsn.
func (c *hotCache) get(r *reader, key []byte, lsn uint64) version {
	c.mu.RLock()
	e := c.entries[string(key)]
	c.mu.RUnlock()
	// Loaded after the entry, so as to cover the view that the entry came from.
	written := c.slot(key).Load()
	if e != nil && written <= min(e.seen, lsn) {
		return version{head: e.head, key: key, value: e.value}
	}
	v := r.get(key, latest)
	if r.err == nil && v.exists() && written <= lsn && len(key)+len(v.value) <= maxHotSize {
		c.add(string(key), &hotEntry{head: v.head, value: bytes.Clone(v.value), seen: lsn})
	}
	return v
}

func (c *hotCache) add(key string, e *hotEntry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.entries[key]; old != nil {
		c.size -= old.cost(key)
	}
	c.entries[key] = e
	if c.size += e.cost(key); c.size <= hotCacheSize {
		return
	}
	for key, e := range c.entries { // begins at a random place
		delete(c.entries, key)
		if c.size -= e.cost(key); c.size <= hotCacheSize {
			return
		}
	}
}

func (e *hotEntry) cost(key string) int { return len(key) + len(e.value) + hotOverhead }
