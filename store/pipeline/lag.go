package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

// A backlog is counted by reading it, up to either of these bounds.
const (
	maxLagTransactions = 100_000
	maxLagBytes        = 32 << 20
)

// Lag is how far the last checkpoint of a [SpanReader] is behind its span.
type Lag struct {
	Input string
	Span  kv.Span
	// LSN is the one that the input has read through, or 0 before its first image.
	LSN uint64
	// Transactions counts those that have changed keys of the span since. More
	// says that counting stopped, after 100,000 or 32 MiB.
	Transactions int
	More         bool
	// Behind is the age of the oldest of them.
	Behind time.Duration
	// NeedsImage says that the input has read nothing yet, or that history no
	// longer reaches back to it. Nothing is counted then.
	NeedsImage bool
	// Elsewhere says that the span is in another store, which was not asked.
	Elsewhere bool
}

// lagOf measures the lag of a pipeline's inputs, whether or not it is running.
func lagOf(ctx context.Context, c *client.Client, name string) ([]Lag, error) {
	item, err := c.Get(reserved.Allow(ctx), reserved.HoldsKey(name))
	if errors.Is(err, kv.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	holds, err := reserved.DecodeHolds(item.Value)
	if err != nil {
		return nil, err
	}
	lags := make([]Lag, len(holds))
	for i, hold := range holds {
		if lags[i], err = measureLag(ctx, c, hold); err != nil {
			return nil, fmt.Errorf("the lag of input %q: %w", hold.Input, err)
		}
	}
	return lags, nil
}

// measureLag reads from a hold to the first mark, which is the present.
func measureLag(ctx context.Context, c *client.Client, hold reserved.Hold) (Lag, error) {
	lag, size := Lag{Input: hold.Input, Span: hold.Span(), LSN: hold.LSN}, 0
	from := rangefollow.Cursor{StoreID: hold.StoreID, Timeline: hold.Timeline, LSN: hold.LSN}
	for event, err := range c.Follow(ctx, lag.Span, rangefollow.Options{From: from, Name: reserved.LagFollower}) {
		if lag.Elsewhere = errors.Is(err, kv.ErrWrongStore); lag.Elsewhere {
			break
		} else if err != nil {
			return Lag{}, err
		}
		if event.Kind != rangefollow.KindTxn {
			lag.NeedsImage = event.Kind == rangefollow.KindReset
			break
		}
		if lag.More = lag.Transactions == maxLagTransactions || size >= maxLagBytes; lag.More {
			break
		}
		before := size
		for _, change := range event.Changes() {
			size += len(change.Key) + len(change.Value)
		}
		if size > before {
			lag.Transactions++
			lag.Behind = max(lag.Behind, time.Since(event.Records[0].Time))
		}
	}
	return lag, nil
}
