package replica

import (
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

// storage holds the copy, on disk or in memory. It has one writer, with at most
// one batch open.
type storage interface {
	// batch begins a change that fits in memory.
	batch() batch
	// stage begins a change of any size, which first empties spans.
	stage(spans []kv.Span) (batch, error)
	// durable reports whether a commit costs a write to disk.
	durable() bool
	close() error
}

// batch is a change that appears whole or not at all. It must be closed.
type batch interface {
	put(item kv.Item) error
	delete(key []byte) error
	// commit saves the keys together with the state and positions that describe
	// them, and returns the result.
	commit(s state, moves moves) (snapshot, error)
	close() error
}

// snapshot is the keys as one commit left them. The items that it returns are
// the caller's own.
type snapshot interface {
	get(key []byte) (item kv.Item, found bool, err error)
	// ascend passes the items of a span that has an end to visit, until that
	// returns false. Visit must not block.
	ascend(span kv.Span, visit func(kv.Item) bool) error
	close()
}

// state is what is saved with each commit.
type state struct {
	Cursor rangefollow.Cursor `json:"cursor"`
	// CurrentAt is when the copy last lacked nothing, or zero.
	CurrentAt time.Time `json:"current_at"`
	// Floor is the newest cursor of the holdings that this one was combined from.
	// Until Cursor is there, the keys are not those of any one LSN.
	Floor rangefollow.Cursor `json:"floor,omitzero"`
}

// lsn returns the LSN that the keys can be read at, or 0.
func (s state) lsn() uint64 {
	if compareCursors(s.Cursor, s.Floor) < 0 {
		return 0
	}
	return s.Cursor.LSN
}

// moves holds new positions by range id, and nil for a range that was retired.
type moves map[uint64]*rangefollow.RangeStreamPosition

// contents is what storage held when it was opened.
type contents struct {
	span      kv.Span
	state     state
	positions []rangefollow.RangeStreamPosition
	snapshot  snapshot
	// holdings are those of a set.
	holdings []*holding
}
