package span

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

// A sweep reads this many of the target's keys at a time, or this many bytes.
const (
	pageKeys = 4096
	pageSize = 4 << 20
)

// sweep carries out a reset by walking the target's keys beside the image, and
// writing only the differences. Deleting the span first would be simpler, but
// readers would see every key vanish, and an image that is cut off and sent again
// would have its effects twice.
//
// Keys may come in any order. One that the walk has passed is merely written anew.
type sweep struct {
	ledger *ledger
	// position is that of the reset.
	position uint64
	spans    []kv.Span
	// page and then unread are the old keys that the walk has yet to pass. All that
	// was written to spans since the reset lies before them.
	page   []kv.Item
	unread []kv.Span
}

func newSweep(l *ledger, position uint64, spans []kv.Span) *sweep {
	slices.SortFunc(spans, func(a, b kv.Span) int { return bytes.Compare(a.Start, b.Start) })
	var joined []kv.Span
	for _, span := range spans {
		if last := len(joined) - 1; last < 0 || !joined[last].Overlaps(span) {
			joined = append(joined, span)
		} else if bytes.Compare(span.End, joined[last].End) > 0 {
			joined[last].End = span.End
		}
	}
	return &sweep{ledger: l, position: position, spans: joined, unread: slices.Clone(joined)}
}

// adopt refuses keys that were there before an input wrote anything. They are
// somebody else's, and the sweep would delete or replace every one.
func (s *sweep) adopt(ctx context.Context, input string) error {
	if _, written := s.ledger.state.Inputs[input]; written {
		return nil
	}
	for len(s.page) == 0 && len(s.unread) > 0 {
		if err := s.readPage(ctx); err != nil {
			return err
		}
	}
	if len(s.page) > 0 {
		return pipeline.Permanent(fmt.Errorf("%w: the first image of input %q would destroy key %.64q, which it did not write; "+
			"empty the target, or remove the pipeline and choose another", kv.ErrInvalid, input, s.page[0].Key))
	}
	// The entry is committed with the first keys, so an image that is cut off can go on.
	s.ledger.state.Inputs[input] = progress{}
	return nil
}

// covers reports whether key was reset. A nil sweep covers nothing.
func (s *sweep) covers(key []byte) bool {
	if s == nil {
		return false
	}
	i, found := slices.BinarySearchFunc(s.spans, key, func(span kv.Span, key []byte) int { return bytes.Compare(span.Start, key) })
	return found || i > 0 && s.spans[i-1].Contains(key)
}

// write walks to op's key, and adds op unless the target has its effect already.
func (s *sweep) write(ctx context.Context, op kv.Op) error {
	if err := s.deleteBefore(ctx, op.Key); err != nil {
		return err
	}
	if len(s.page) > 0 && bytes.Equal(s.page[0].Key, op.Key) {
		old := s.page[0]
		s.page = s.page[1:]
		if op.Kind == kv.OpPut && old.Session == 0 && bytes.Equal(old.Value, op.Value) {
			return nil
		}
	}
	return s.ledger.add(ctx, op)
}

// deleteBefore deletes the old keys before key. The next, if any, then heads the page.
func (s *sweep) deleteBefore(ctx context.Context, key []byte) error {
	for {
		var err error
		switch {
		case len(s.page) == 0 && len(s.unread) > 0:
			err = s.readPage(ctx)
		case len(s.page) > 0 && bytes.Compare(s.page[0].Key, key) < 0:
			err = s.ledger.add(ctx, kv.Delete(s.page[0].Key))
			s.page = s.page[1:]
		default:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *sweep) readPage(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	size := 0
	for item, err := range s.ledger.client.Scan(ctx, s.unread[0], client.Limit(pageKeys)) {
		if err != nil {
			return classify(fmt.Errorf("reading %v: %w", s.unread[0], err))
		}
		s.page, size = append(s.page, item), size+len(item.Key)+len(item.Value)
		if len(s.page) == pageKeys || size >= pageSize {
			s.unread[0].Start = kv.Only(item.Key).End
			return nil
		}
	}
	s.unread = s.unread[1:]
	return nil
}
