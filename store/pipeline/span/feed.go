package span

import (
	"context"

	"github.com/rangestore/rangestore/rangefollow"
)

// readAhead bounds the batches that wait to be polled. Each is a page of the
// stream, or one transaction. When they are full, the stream waits.
const readAhead = 2

// feed runs a follower in the background.
type feed struct {
	batches chan []rangefollow.Event
	cancel  context.CancelFunc
	// err is why the follower ended, and may be read once done is closed.
	done chan struct{}
	err  error
}

func startFeed(follower *rangefollow.Follower) *feed {
	ctx, cancel := context.WithCancel(context.Background())
	f := &feed{batches: make(chan []rangefollow.Event, readAhead), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(f.done)
		f.err = follower.Run(ctx, rangefollow.SinkFunc(func(events []rangefollow.Event) error {
			select {
			case f.batches <- events:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}))
	}()
	return f
}

func (f *feed) close() {
	f.cancel()
	<-f.done
}
