package span

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/rangefollow"
)

// These bound the pages of the stream that wait to be polled; a larger transaction
// waits alone. When they are full, the stream waits. They hold about one batch of
// the runtime's, so that a slow commit makes the next one larger.
const (
	readAheadPages = 64
	readAheadBytes = 4 << 20
	// changeOverhead is about what a change takes beside its key and value.
	changeOverhead = 64
)

type page struct {
	events []rangefollow.Event
	weight int64
}

func pageOf(events []rangefollow.Event) page {
	var size int
	for _, event := range events {
		for _, item := range event.Items {
			size += len(item.Key) + len(item.Value) + changeOverhead
		}
		for _, record := range event.Records {
			for _, c := range record.Changes {
				size += len(c.Key) + len(c.Value) + changeOverhead
			}
		}
	}
	return page{events, int64(min(size, readAheadBytes))}
}

// feed runs a follower in the background.
type feed struct {
	// pages must each be passed to open.
	pages  chan page
	room   *semaphore.Weighted
	cancel context.CancelFunc
	// err is why the follower ended, and may be read once done is closed.
	done chan struct{}
	err  error
}

func startFeed(follower *rangefollow.Follower) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{
		pages: make(chan page, readAheadPages), room: semaphore.NewWeighted(readAheadBytes),
		cancel: cancel, done: make(chan struct{}),
	}
	go func() {
		defer close(f.done)
		f.err = follower.Run(ctx, rangefollow.SinkFunc(func(events []rangefollow.Event) error {
			p := pageOf(events)
			if err := f.room.Acquire(ctx, p.weight); err != nil {
				return err
			}
			select {
			case f.pages <- p:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
	}()
	return f
}

// open returns the events of a page, and makes room for the next.
func (f *feed) open(p page) []rangefollow.Event {
	f.room.Release(p.weight)
	return p.events
}

func (f *feed) close() {
	f.cancel()
	<-f.done
}
