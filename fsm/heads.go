package fsm

const (
	// headCacheSize bounds each of the cache's two generations, but for one batch.
	headCacheSize = 16 << 20
	// headOverhead is about what an entry costs beyond its key.
	headOverhead = 96
)

// headCache knows the latest head of recently used keys, so that overwriting a
// hot key reads nothing. When the young generation is full it replaces the old.
type headCache struct {
	young, old map[string]*head
	size       int // of young
}

// age is called between batches, so that no batch loses a key that it has set.
func (c *headCache) age() {
	if c.young == nil || c.size > headCacheSize {
		c.young, c.old, c.size = map[string]*head{}, c.young, 0
	}
}

func (c *headCache) get(key []byte) (head, bool) {
	h, ok := c.young[string(key)]
	if !ok {
		if h, ok = c.old[string(key)]; !ok {
			return head{}, false
		}
	}
	return *h, true
}

func (c *headCache) set(key []byte, h head) {
	if cached, ok := c.young[string(key)]; ok {
		*cached = h
		return
	}
	c.young[string(key)] = new(h)
	c.size += len(key) + headOverhead
}

func (c *headCache) has(key []byte) bool {
	_, cached := c.get(key)
	return cached
}
