package fsm

import (
	"bytes"
	"fmt"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// history says which LSNs can be read. It asks only replicated state, and not
// what is left on disk, so a command may depend on its answers.
type history struct {
	meta   *statepb.Meta
	ranges *table
}

func (v *View) history() history { return history{v.meta, &v.ranges} }

func (s *state) history() history { return history{s.meta, &s.ranges} }

// covers refuses an LSN at which one of the spans cannot be read.
func (h history) covers(lsn uint64, spans ...kv.Span) error {
	if lsn > h.meta.Lsn {
		return fmt.Errorf("%w: LSN %d was asked for, and the store is at %d", kv.ErrFutureLSN, lsn, h.meta.Lsn)
	}
	if lsn == h.meta.Lsn || len(spans) == 0 {
		return nil
	}
	hull := spans[0]
	for _, span := range spans {
		if bytes.Compare(span.Start, hull.Start) < 0 {
			hull.Start = span.Start
		}
		if bytes.Compare(span.End, hull.End) > 0 {
			hull.End = span.End
		}
	}
	gaps := h.ranges.plan([]kv.Span{hull}, lsn).gaps
	for _, span := range spans {
		if gap, ok := gaps.find(span); ok {
			return fmt.Errorf("%w: LSN %d was asked for, and the history of %v begins at %d", kv.ErrTrimmed, lsn, gap.span, gap.floor)
		}
	}
	return nil
}

// admit refuses a selection whose LSN cannot be read, or has been compacted.
func (h history) admit(s *kvpb.Selection, span kv.Span) error {
	switch {
	case s.At == 0:
		return nil
	case s.At < h.meta.GetCompacted():
		return h.errCompacted(s.At)
	}
	return h.covers(s.At, span)
}

func (h history) errCompacted(lsn uint64) error {
	return fmt.Errorf("%w: LSN %d was asked for, and the store was compacted at %d", kv.ErrTrimmed, lsn, h.meta.GetCompacted())
}

// compact raises the floor of selections.
func (b *batch) compact(lsn uint64) error {
	h := b.history()
	if b.meta.Compacted != nil && lsn <= *b.meta.Compacted {
		return h.errCompacted(lsn)
	}
	if err := h.covers(lsn); err != nil {
		return err
	}
	b.meta.Compacted = &lsn
	return nil
}
