package rangefollow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
)

const (
	defaultSilence = 5 * time.Second
	minSilence     = 10 * time.Millisecond
	// The pause between streams doubles from minBackoff to maxBackoff while
	// they get nowhere. Following itself never gives up.
	minBackoff = 10 * time.Millisecond
	maxBackoff = time.Second
)

// Follower carries one span from a [Source] to a [Sink]: each record once, in
// LSN order, transactions whole, through any number of broken streams. Its
// methods may be called from any goroutine.
type Follower struct {
	source Source
	opts   Options
	// ledger belongs to the goroutine that calls Run.
	ledger *ledger
	// nudge tells the stream's escort that somebody has begun to wait.
	nudge wake.Signal

	mu    sync.Mutex
	stats Stats
	// applied is the LSN that the Sink holds.
	applied uint64
	// wanted counts the callers of WaitFor by the LSN that they wait for.
	wanted map[uint64]int
	// Streams are numbered from 1, and opened is the latest. confirmed is the
	// latest to have brought a current mark, and needed the earliest whose
	// current mark satisfies every caller of WaitCurrent.
	opened, confirmed, needed uint64
	// trouble is why the last stream broke, until another gets somewhere.
	trouble error
	started bool
	// err is what Run returned.
	err error
	// changed is closed and replaced whenever a waiter might be satisfied.
	changed chan struct{}
}

// NewFollower checks its arguments and returns a follower that has yet to
// [Follower.Run].
func NewFollower(source Source, span kv.Span, opts Options) (*Follower, error) {
	opts.Silence = cmp.Or(opts.Silence, defaultSilence)
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	switch {
	case source == nil:
		return nil, fmt.Errorf("%w: a follower needs a source", kv.ErrInvalid)
	case opts.Silence < minSilence:
		return nil, fmt.Errorf("%w: Silence is %v, and must be at least %v", kv.ErrInvalid, opts.Silence, minSilence)
	}
	ledger := newLedger(span, opts)
	ledger.reserved = reserved.IsSource(source)
	if err := backend.ValidateFollow(ledger.request()); err != nil {
		return nil, err
	}
	return &Follower{
		source: source, opts: opts, ledger: ledger, applied: opts.From.LSN,
		nudge: wake.New(), wanted: map[uint64]int{}, changed: make(chan struct{}),
	}, nil
}

// Run follows until ctx ends, sink fails, or going on is pointless: the store
// is another one ([kv.ErrWrongStore]), has not reached the cursor
// ([kv.ErrFutureLSN]), or the source is closed. It waits out everything else.
// It calls sink on the caller's goroutine, never returns nil, and can be called
// once.
func (f *Follower) Run(ctx context.Context, sink Sink) error {
	var again bool
	f.update(func() { again, f.started = f.started, true })
	if again {
		return fmt.Errorf("%w: a follower runs only once", kv.ErrInvalid)
	}
	err := f.run(ctx, sink)
	f.update(func() { f.err = err })
	return err
}

func (f *Follower) run(ctx context.Context, sink Sink) error {
	backoff := minBackoff
	for ctx.Err() == nil {
		from, began := f.ledger.cursor, time.Now()
		s := &stream{follower: f, sink: sink, reader: reader{ledger: f.ledger, began: began}}
		err := s.run(ctx)
		switch {
		case s.sinkErr != nil:
			return s.sinkErr
		case ctx.Err() != nil, errors.Is(err, errSuperseded):
			continue
		case !errors.Is(err, kv.ErrUnavailable):
			return err
		}
		f.report(s.reader.member, err)

		if f.ledger.cursor != from || time.Since(began) > maxBackoff {
			backoff = minBackoff
		}
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2)):
			backoff = min(2*backoff, maxBackoff)
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// report counts and logs a broken stream. An outage is logged once, and every
// refusal.
func (f *Follower) report(member string, err error) {
	refusal, refused := errors.AsType[refusal](err)
	level := hclog.Debug
	f.update(func() {
		if f.trouble == nil {
			level = hclog.Info
		}
		f.trouble = err
		if refused {
			f.stats.Refusals++
			f.stats.LastRefusal = string(refusal)
		}
	})
	if refused {
		f.opts.Logger.Warn("refused a follow stream", "member", member, "reason", string(refusal))
		return
	}
	f.opts.Logger.Log(level, "follow stream broke; resuming", "member", member, "lsn", f.ledger.cursor.LSN, "error", err)
}

// Stats returns the counts so far. They include the events that the Sink is
// working on.
func (f *Follower) Stats() Stats {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.stats
}

// WaitFor returns once the Sink has applied everything through lsn. It is
// prompt even if lsn touched only other spans.
func (f *Follower) WaitFor(ctx context.Context, lsn uint64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wanted[lsn]++
	defer func() {
		if f.wanted[lsn]--; f.wanted[lsn] == 0 {
			delete(f.wanted, lsn)
		}
	}()
	return f.await(ctx, func() bool { return f.applied >= lsn })
}

// WaitCurrent returns once the Sink has applied every write that was
// acknowledged before the call. A mark that is already on its way cannot prove
// that, so this costs a new stream; prefer [Follower.WaitFor] if the LSN is known.
func (f *Follower) WaitCurrent(ctx context.Context) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	needed := f.opened + 1
	f.needed = needed
	return f.await(ctx, func() bool { return f.confirmed >= needed })
}

// await waits until done, which it calls with f.mu held, as is await itself.
func (f *Follower) await(ctx context.Context, done func() bool) error {
	for !done() {
		switch {
		case f.err != nil:
			return f.err
		case ctx.Err() != nil && f.trouble != nil:
			return fmt.Errorf("%w: %w", ctx.Err(), f.trouble)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		f.nudge.Raise()
		changed := f.changed
		f.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return nil
}

// update runs change under f.mu, and wakes the waiters.
func (f *Follower) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}
