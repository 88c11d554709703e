package fsm

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// keptOverhead is about what a kept version takes beyond its key and value.
const keptOverhead = 96

// selector is shown every key of a span in order, and chooses among them.
type selector struct {
	*kvpb.Selection
	limit          uint64
	count, matched uint64

	// kept has the best so far of an order other than that of the scan, and at
	// most twice the limit. They have values only if those decide the order.
	kept []version
	size int
}

func newSelector(s *kvpb.Selection, limit uint64) *selector {
	return &selector{Selection: s, limit: cmp.Or(limit, latest)}
}

// offer reports whether v is the next item of the result. If not, it may yet be
// among those that rest returns.
func (s *selector) offer(v version) (bool, error) {
	s.count++
	if s.CountOnly || !between(s.count, 0, s.Candidates) ||
		!between(v.createLSN, s.MinCreateLsn, s.MaxCreateLsn) || !between(v.modLSN, s.MinModLsn, s.MaxModLsn) {
		return false, nil
	}
	s.matched++
	if s.Order == kvpb.Compare_FIELD_UNSPECIFIED && !s.Descending {
		return !s.more(), nil
	}
	kept := version{head: v.head, key: v.key}
	if s.Order == kvpb.Compare_FIELD_VALUE {
		kept.value = bytes.Clone(v.value)
	}
	s.kept, s.size = append(s.kept, kept), s.size+keptSize(kept)
	if uint64(len(s.kept))/2 >= s.limit {
		s.rest()
	}
	if s.size > kv.MaxSortSize {
		return false, backend.Exceeded("size of the keys to sort", kv.MaxSortSize)
	}
	return false, nil
}

func between(n, least, most uint64) bool { return n >= least && (most == 0 || n <= most) }

func keptSize(v version) int { return len(v.key) + len(v.value) + keptOverhead }

// more reports whether the limit cut the result short.
func (s *selector) more() bool { return s.matched > s.limit }

// rest sorts what was kept and cuts it to the limit. Values must be read again.
func (s *selector) rest() []version {
	slices.SortFunc(s.kept, s.compare)
	if uint64(len(s.kept)) > s.limit {
		for _, v := range s.kept[s.limit:] {
			s.size -= keptSize(v)
		}
		s.kept = slices.Delete(s.kept, int(s.limit), len(s.kept))
	}
	return s.kept
}

func (s *selector) compare(a, b version) int {
	var order int
	switch s.Order {
	case kvpb.Compare_FIELD_UNSPECIFIED:
		order = bytes.Compare(a.key, b.key)
	case kvpb.Compare_FIELD_VALUE:
		order = bytes.Compare(a.value, b.value)
	default:
		order = cmp.Compare(a.number(s.Order), b.number(s.Order))
	}
	switch {
	case order == 0:
		return bytes.Compare(a.key, b.key)
	case s.Descending:
		return -order
	}
	return order
}

func (t *transaction) scanSelection(op *kvpb.Op, result *kvpb.OpResult) error {
	span, s := requestSpan(op.Span), newSelector(op.Selection, op.Limit)
	if err := t.history.admit(s.Selection, span); err != nil {
		return err
	}
	if s.At != 0 {
		defer t.rewind(s.At)()
	}
	err := t.each(span, func(v version) (bool, error) {
		next, err := s.offer(v)
		if next {
			err = t.report(v, op, result)
		}
		return true, err
	})
	if err != nil {
		return err
	}
	for _, v := range s.rest() {
		if !op.KeysOnly {
			v = t.get(v.key)
		}
		if err := t.report(v, op, result); err != nil {
			return err
		}
	}
	result.Count, result.More = s.count, s.more()
	return nil
}

// scanSelection is not bound by a transaction's limits. Keys that it passes over
// fill a page too, so it sends empty ones, and learns when its reader has left.
func (v *View) scanSelection(req *kvpb.ScanRequest, send func(*kvpb.ScanPage) error) error {
	span, s := requestSpan(req.Span), newSelector(req.Selection, req.Limit)
	if err := v.history().admit(s.Selection, span); err != nil {
		return err
	}
	at, scanned := cmp.Or(s.At, v.meta.Lsn), false
	var rest []version
	for !scanned || len(rest) > 0 {
		found := pageBuilder{keysOnly: req.KeysOnly}
		var refusal error
		err := v.read(func(r *reader) {
			if !scanned {
				for v := range r.scan(span, at) {
					if found.full() || refusal != nil {
						span.Start = v.key
						return
					}
					var next bool
					if next, refusal = s.offer(v); next {
						found.add(v)
					} else {
						found.size += itemOverhead
					}
				}
				scanned, rest = true, s.rest()
			}
			for ; len(rest) > 0 && !found.full(); rest = rest[1:] {
				if req.KeysOnly {
					found.add(rest[0])
				} else {
					found.add(r.get(rest[0].key, at))
				}
			}
		})
		if err := cmp.Or(err, refusal); err != nil {
			return err
		}
		page := &kvpb.ScanPage{Lsn: v.meta.Lsn, Items: found.items}
		if scanned && len(rest) == 0 {
			page.Count, page.More = s.count, s.more()
		}
		if err := send(page); err != nil {
			return err
		}
	}
	return nil
}
