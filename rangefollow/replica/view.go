package replica

import (
	"bytes"
	"fmt"
	"iter"
	"sync"

	"github.com/rangestore/rangestore/kv"
)

// A scan reads ahead by a page, so that its caller never runs inside storage.
const (
	pageItems = 256
	pageBytes = 1 << 20
)

// Get returns the item under key, or [kv.ErrNotFound]. A key outside the
// replica's span is a [kv.ErrInvalid]. The bytes are the caller's.
func (r *Replica) Get(key []byte) (kv.Item, error) {
	latest, err := r.shelf.borrow()
	if err != nil {
		return kv.Item{}, err
	}
	defer latest.release()
	return latest.itemIn(r.span, key)
}

// itemIn returns the item under key, which must lie in the span that is held.
func (e *edition) itemIn(held kv.Span, key []byte) (kv.Item, error) {
	if !held.Contains(key) {
		return kv.Item{}, fmt.Errorf("%w: key %.64q is outside the replica's span %v", kv.ErrInvalid, key, held)
	}
	item, found, err := e.get(key)
	if err == nil && !found {
		err = fmt.Errorf("key %.64q: %w", key, kv.ErrNotFound)
	}
	return item, err
}

// Scan yields, in key order and as of one LSN, the items of span that lie in
// the replica's own; the zero span yields them all. A span wholly outside it is
// a [kv.ErrInvalid]. An error ends the scan. The bytes are the caller's.
func (r *Replica) Scan(span kv.Span) iter.Seq2[kv.Item, error] { return scan(r.View, span) }

func scan(open func() (*View, error), span kv.Span) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		view, err := open()
		if err != nil {
			yield(kv.Item{}, err)
			return
		}
		defer view.Close()
		view.Scan(span)(yield)
	}
}

// View is a replica or a part as of one LSN. It is safe for concurrent use.
type View struct {
	span    kv.Span
	edition *edition
	// withdrawn says why the copy may no longer be read, or nil.
	withdrawn func() error

	mu     sync.RWMutex
	closed bool
}

// View returns the replica as it is now, or [ErrNotReady]. The replica goes on
// following, and keeps the values that the view needs until that is closed.
func (r *Replica) View() (*View, error) {
	latest, err := r.shelf.borrow()
	if err != nil {
		return nil, err
	}
	return &View{span: r.span, withdrawn: r.shelf.err, edition: latest}, nil
}

// LSN returns the LSN that the view stands at.
func (v *View) LSN() uint64 { return v.edition.lsn }

// Close releases the view. Later reads fail with [kv.ErrClosed].
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if !v.closed {
		v.closed = true
		v.edition.release()
	}
}

// Get is [Replica.Get] at the view's LSN.
func (v *View) Get(key []byte) (item kv.Item, err error) {
	err = v.read(func() (err error) {
		item, err = v.edition.itemIn(v.span, key)
		return err
	})
	return item, err
}

// Scan is [Replica.Scan] at the view's LSN.
func (v *View) Scan(span kv.Span) iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		held := v.span
		if !span.Overlaps(held) {
			yield(kv.Item{}, fmt.Errorf("%w: no key of %v lies in the replica's span %v", kv.ErrInvalid, span, held))
			return
		}
		for rest := span.Intersect(held); bytes.Compare(rest.Start, rest.End) < 0; {
			items, next, err := v.page(rest)
			if err != nil {
				yield(kv.Item{}, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			rest.Start = next
		}
	}
}

// page returns the first items of span, and where the rest of it starts.
func (v *View) page(span kv.Span) (items []kv.Item, next []byte, err error) {
	next, size := span.End, 0
	err = v.read(func() error {
		return v.edition.ascend(span, func(item kv.Item) bool {
			if len(items) == pageItems || size >= pageBytes {
				next = item.Key
				return false
			}
			items, size = append(items, item), size+len(item.Key)+len(item.Value)
			return true
		})
	})
	return items, next, err
}

func (v *View) read(f func() error) error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.closed {
		return fmt.Errorf("the view is %w", kv.ErrClosed)
	}
	if err := v.withdrawn(); err != nil {
		return err
	}
	return f()
}
