package wake

import (
	"context"
	"time"
)

// Beat divides the interval of every periodic loop. Waking is most of what an
// idle node costs, and loops that keep to one beat wake together.
const Beat = 250 * time.Millisecond

// UntilTick returns the time until the clock next shows a multiple of interval.
func UntilTick(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}

// Tick waits for [UntilTick], and reports whether ctx still runs.
func Tick(ctx context.Context, interval time.Duration) bool { return Sleep(ctx, UntilTick(interval)) }

// Sleep waits for d, and reports whether ctx still runs.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
