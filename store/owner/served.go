package owner

import (
	"sync"

	"github.com/tidwall/btree"
)

// served finds an instance's Ranges by key. They do not overlap.
type served struct {
	mu      sync.RWMutex
	byStart btree.Map[string, *Range]
}

func (s *served) add(r *Range) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byStart.Set(string(r.span.Start), r)
}

func (s *served) remove(r *Range) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byStart.Delete(string(r.span.Start))
}

func (s *served) find(key []byte) (found *Range, ok bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.byStart.Descend(string(key), func(_ string, r *Range) bool {
		if ok = r.span.Contains(key) && r.over() == nil; ok {
			found = r
		}
		return false
	})
	return found, ok
}
