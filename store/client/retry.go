package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// A pause between attempts is an eighth of the time spent waiting so far, within
// these bounds. So a short outage is hardly prolonged, and a long one is not hammered.
const (
	minPause = 2 * time.Millisecond
	maxPause = 200 * time.Millisecond
)

func pauseAfter(waited time.Duration) time.Duration {
	pause := min(max(waited/8, minPause), maxPause)
	return pause/2 + rand.N(pause)
}

// isTransient reports whether the same request may succeed later.
func isTransient(err error) bool {
	return errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrOutcomeUnknown)
}

// isForeign reports whether a member refuses this client altogether.
func isForeign(err error) bool {
	return errors.Is(err, kv.ErrWrongStore) || errors.Is(err, kv.ErrVersion)
}

// retry paces the attempts of one call, and words its failure.
type retry struct {
	client *Client
	// unknown is set while some attempt may have written, or may yet. Then every
	// failure is reported as kv.ErrOutcomeUnknown, and as no other kv error.
	unknown bool

	since    time.Time // of the first failure
	failures int
	foreign  int   // how many members in a row refused the client
	why      error // the most telling failure so far
}

// after pauses and returns nil if another attempt should follow the one that
// failed with err. Otherwise it returns the call's error.
func (r *retry) after(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return r.interrupted(ctx)
	}
	pause, again := r.next(err)
	if !again {
		return r.failure(err)
	}
	return r.sleep(ctx, pause)
}

// next notes a failure, and says whether and when to try again.
func (r *retry) next(err error) (pause time.Duration, again bool) {
	members := len(r.client.members.all)
	switch {
	case isForeign(err):
		r.why = err
		if r.foreign++; r.foreign >= members {
			return 0, false
		}
	case isTransient(err):
		r.foreign = 0
		if !isForeign(r.why) {
			r.why = err
		}
	default:
		return 0, false
	}
	if r.failures++; r.failures == 1 {
		r.since = time.Now()
	}
	if r.failures < members && !errors.Is(err, kv.ErrOverloaded) {
		return 0, true // a member is still untried
	}
	return pauseAfter(time.Since(r.since)), true
}

func (r *retry) sleep(ctx context.Context, pause time.Duration) error {
	if pause > 0 {
		timer := time.NewTimer(pause)
		defer timer.Stop()
		select {
		case <-timer.C:
		case <-ctx.Done():
		case <-r.client.ctx.Done():
		}
	}
	return r.interrupted(ctx)
}

// interrupted returns the call's error if the client is closed or ctx has ended.
func (r *retry) interrupted(ctx context.Context) error {
	switch {
	case r.client.ctx.Err() != nil:
		return r.failure(errClosed)
	case ctx.Err() == nil:
		return nil
	case r.unknown && r.why != nil:
		return fmt.Errorf("%w: %w (last attempt: %s)", kv.ErrOutcomeUnknown, ctx.Err(), r.why.Error())
	case r.unknown:
		return fmt.Errorf("%w: %w", kv.ErrOutcomeUnknown, ctx.Err())
	case r.why == nil:
		return fmt.Errorf("%w: %w", kv.ErrUnavailable, ctx.Err())
	case errors.Is(r.why, kv.ErrUnavailable):
		return fmt.Errorf("%w (%w)", r.why, ctx.Err())
	}
	return fmt.Errorf("%w: %w (%w)", kv.ErrUnavailable, harmless(r.why), ctx.Err())
}

// failure returns the call's error, given the one that ended it.
func (r *retry) failure(err error) error {
	if r.unknown {
		return fmt.Errorf("%w: an attempt went unanswered, and then: %s", kv.ErrOutcomeUnknown, err.Error())
	}
	return err
}

// harmless rewords the unknown outcome of a request that changes nothing.
func harmless(err error) error {
	if errors.Is(err, kv.ErrOutcomeUnknown) {
		return errors.New("no answer came: " + err.Error())
	}
	return err
}
