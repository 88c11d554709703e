package pipeline

import (
	"context"
	"errors"
	"time"
)

// A batch ends with the item that reaches one of these bounds. Nothing is polled
// until the outputs have written it, so they bound what the runtime holds.
const (
	maxBatchItems = 16384
	maxBatchBytes = 4 << 20
	maxBatchAge   = 25 * time.Millisecond
	// changeOverhead is about what a change takes beside its key and value.
	changeOverhead = 64
)

// The timeouts of Poll.
const (
	// busyWait is for an item that follows others, and is all that a lone one is held.
	busyWait = time.Millisecond
	// sharedWait is for an idle input that keeps others waiting, and idleWait for one alone.
	sharedWait = 5 * time.Millisecond
	idleWait   = 50 * time.Millisecond
)

// feed gathers the items of the inputs into batches.
type feed struct {
	opts Options
	// unfinished is a queue: the first input is polled, and then goes to the back.
	unfinished []*stage
	// midRun says that the last item was partial. Its input stays first.
	midRun bool
	busy   bool // the last batch had items
}

// gathered is a batch in the making.
type gathered struct {
	items []Item
	bytes int
	began time.Time // with the first item
	// changed says that some item, before its transform, was more than a position.
	changed bool
}

func (g *gathered) full() bool {
	return len(g.items) >= maxBatchItems || g.bytes >= maxBatchBytes || len(g.items) > 0 && time.Since(g.began) >= maxBatchAge
}

// next gives each input a turn, until the batch is full. It may come back empty.
func (f *feed) next(ctx context.Context) (*gathered, error) {
	g, began, wait := new(gathered), time.Now(), idleWait
	if f.busy {
		wait = busyWait
	} else if len(f.unfinished) > 1 {
		wait = sharedWait
	}
	for range len(f.unfinished) {
		s := f.unfinished[0]
		if err := f.drain(ctx, s, g, wait); err != nil {
			return nil, err
		}
		if f.midRun {
			break
		}
		if f.unfinished = f.unfinished[1:]; !s.completed {
			f.unfinished = append(f.unfinished, s)
		}
		if g.full() {
			break
		}
	}
	if f.busy = len(g.items) > 0; f.busy || len(f.unfinished) == 0 {
		return g, nil
	}
	return g, sleep(ctx, wait-time.Since(began)) // in case Poll does not wait
}

// drain polls one input until it has no item or the batch is full.
func (f *feed) drain(ctx context.Context, s *stage, g *gathered, wait time.Duration) error {
	for !g.full() {
		if len(g.items) > 0 {
			wait = busyWait
		}
		var item Item
		var ok bool
		err := s.call("Poll", func() (err error) {
			if item, ok, err = s.input.Poll(ctx, wait); err == nil && ok && !item.Partial && item.Position == 0 {
				return Permanent(errors.New("an item has position 0"))
			}
			return err
		})
		if err != nil {
			return err
		}
		if !ok {
			return s.call("Completed", func() (err error) {
				if s.completed, err = s.input.Completed(ctx); err == nil && s.completed && f.midRun {
					return Permanent(errors.New("its last item was partial"))
				}
				return err
			})
		}
		item.Input, f.midRun = s.name, item.Partial
		if err := f.add(ctx, s, g, item); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) add(ctx context.Context, s *stage, g *gathered, item Item) error {
	if len(g.items) == 0 {
		g.began = time.Now()
	}
	g.changed = g.changed || len(item.Changes) > 0 || len(item.Reset) > 0
	if f.opts.Transform != nil && len(item.Changes) > 0 {
		err := s.call("Transform", func() (err error) {
			item.Changes, err = f.opts.Transform(ctx, item)
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, c := range item.Changes {
		g.bytes += len(c.Key) + len(c.Value) + changeOverhead
	}
	g.items = append(g.items, item)
	return nil
}

// watermarkOf returns the least watermark of the unfinished inputs or, once there
// are none, the greatest that any reached. Inputs without one have no say.
func watermarkOf(ctx context.Context, inputs []*stage) (time.Time, error) {
	var least, greatest time.Time
	var unfinished bool
	for _, s := range inputs {
		input, ok := s.input.(WatermarkedInput)
		if !ok {
			continue
		}
		reached, err := ask(s, "Watermark", func() (time.Time, error) { return input.Watermark(ctx) })
		if err != nil {
			return time.Time{}, err
		}
		if reached.After(greatest) {
			greatest = reached
		}
		if !s.completed && (!unfinished || reached.Before(least)) {
			least, unfinished = reached, true
		}
	}
	if unfinished {
		return least, nil
	}
	return greatest, nil
}
