package replica

import (
	"errors"
	"sync"
	"time"

	"github.com/rangestore/rangestore/rangefollow"
)

// checkpointInterval is how long marks alone may move a replica on disk before
// that is saved. Losing them loses no key; it only makes the cursor older.
const checkpointInterval = 30 * time.Second

// writer is the replica's Sink. It commits the transactions that arrived
// together in one batch, and an answer with an image in one stage.
type writer struct {
	storage  storage
	shelf    *shelf
	onChange func(Update)

	mu sync.Mutex
	// open is the batch being filled. It outlives a call of Apply only while
	// staging, which is between a reset and its mark.
	open    batch
	staging bool
	// state and moves describe the copy as it will be after the next commit.
	state state
	moves moves
	// saved is the state of the last commit, made at savedAt.
	saved   state
	savedAt time.Time
	// failed is set by the first error. Storage is not touched again.
	failed error
}

func newWriter(store storage, shelf *shelf, saved state, onChange func(Update)) *writer {
	return &writer{
		storage: store, shelf: shelf, onChange: onChange,
		state: saved, moves: moves{}, saved: saved, savedAt: time.Now(),
	}
}

// Apply makes events readable, unless they are partial, and then reports them.
func (w *writer) Apply(events []rangefollow.Event) error {
	var updates []Update
	err := w.locked(func() error {
		for i := range events {
			update, err := w.apply(&events[i])
			if err != nil {
				return err
			}
			if update.LSN != 0 && w.onChange != nil {
				updates = append(updates, update)
			}
		}
		if w.open != nil || !w.storage.durable() || time.Since(w.savedAt) > checkpointInterval {
			if err := w.flush(); err != nil {
				return err
			}
		}
		w.shelf.confirm(w.state.CurrentAt)
		return nil
	})
	if err != nil {
		return err
	}
	for _, update := range updates {
		w.onChange(update)
	}
	return nil
}

// settle makes every whole event that Apply has taken readable.
func (w *writer) settle() error { return w.locked(w.flush) }

// close drops a half-taken image, and saves how far marks have come.
func (w *writer) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.discard()
	if w.failed == nil && w.state != w.saved {
		err = errors.Join(err, w.commit())
	}
	w.failed = errClosed
	return err
}

func (w *writer) locked(work func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failed == nil {
		w.failed = work()
	}
	return w.failed
}

// apply returns the update that event amounts to, or a zero one.
func (w *writer) apply(event *rangefollow.Event) (Update, error) {
	switch event.Kind {
	case rangefollow.KindTxn:
		if err := w.write(event); err != nil || event.Partial {
			return Update{}, err
		}
		w.move(event)
		return Update{LSN: event.LSN, Records: event.Records}, nil
	case rangefollow.KindMark:
		w.move(event)
		if event.Current {
			w.state.CurrentAt = event.CurrentAt
		}
		if w.staging {
			return Update{LSN: event.LSN, Reloaded: true}, w.commit()
		}
	case rangefollow.KindReset:
		return Update{}, w.stage(event)
	case rangefollow.KindImage:
		return Update{}, w.write(event)
	case rangefollow.KindAbort:
		return Update{}, w.discard()
	}
	return Update{}, nil
}

func (w *writer) stage(reset *rangefollow.Event) error {
	if err := w.flush(); err != nil {
		return err
	}
	stage, err := w.storage.stage(reset.Spans)
	if err != nil {
		return err
	}
	w.open, w.staging = stage, true
	return nil
}

func (w *writer) write(event *rangefollow.Event) error {
	if w.open == nil {
		w.open = w.storage.batch()
	}
	for _, item := range event.Items {
		if err := w.open.put(item); err != nil {
			return err
		}
	}
	for _, record := range event.Records {
		for _, change := range record.Changes {
			var err error
			if change.Deleted {
				err = w.open.delete(change.Key)
			} else {
				err = w.open.put(change.Item)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *writer) move(event *rangefollow.Event) {
	w.state.Cursor = event.Cursor
	for _, p := range event.Moved {
		w.moves[p.RangeID] = &p
	}
	for _, id := range event.Retired {
		w.moves[id] = nil
	}
}

// flush commits, if that would move the cursor. It does not while staging: the
// cursor was flushed before, and stands still until the mark.
func (w *writer) flush() error {
	if w.state.Cursor == w.saved.Cursor {
		return nil
	}
	return w.commit()
}

func (w *writer) commit() error {
	if w.open == nil {
		w.open = w.storage.batch()
	}
	keys, err := w.open.commit(w.state, w.moves)
	if err == nil {
		w.shelf.publish(keys, w.state, w.moves)
		w.moves, w.saved, w.savedAt = moves{}, w.state, time.Now()
	}
	return errors.Join(err, w.discard())
}

func (w *writer) discard() error {
	open := w.open
	if open == nil {
		return nil
	}
	w.open, w.staging = nil, false
	return open.close()
}
