// Package replica keeps a local copy of a span of a store's keys, on disk or in
// memory, and answers reads from it without a network call.
//
// A [Replica] always equals its span as of one LSN, and that LSN never goes
// back, even if the process is killed. It may be behind the store: see
// [Replica.Staleness], and [Replica.WaitFor] to read one's own writes. One on
// disk serves reads while the cluster is down, and is sent only what its span
// missed when it resumes.
//
// A [Set] holds many spans that come and go, each as a [Part], in one database
// and on one stream.
package replica

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

// ErrNotReady is the [kv.ErrUnavailable] of a replica that has never been
// filled, and so cannot tell whether a key exists.
var ErrNotReady = fmt.Errorf("%w: the replica is not ready: it has not been filled yet", kv.ErrUnavailable)

// Options configures [Open].
type Options struct {
	// Dir holds the copy, and is created if need be. Empty keeps it in memory.
	Dir string
	// OnChange, if set, is called once each update can be read, in LSN order,
	// on one goroutine. Following waits for it. It may read the replica, which
	// may be past the update already, but must not close it or wait on it.
	OnChange func(Update)
	// Previous fills in [kv.Change.Previous] for OnChange.
	Previous bool
	// StopOnNewTimeline keeps the copy as it is once the store has been restored
	// or recovered, and fails with [kv.ErrWrongStore]. [OpenReadOnly] can still
	// read it. The default is to replace it with an image of the new timeline.
	StopOnNewTimeline bool
	// Name labels the replica in status reports.
	Name string
	// Logger hears of refusals, broken streams and failures. Nil logs nothing.
	Logger hclog.Logger
}

// Update is one step that a replica has taken.
type Update struct {
	LSN uint64
	// Records are those of one transaction, and must not be changed.
	Records []kv.Record
	// Reloaded says that an image was taken instead, so any key may have changed.
	Reloaded bool
}

// Stats describes a replica. Its counts start at 0 with each [Open].
type Stats struct {
	rangefollow.Stats
	// Cursor is what the copy holds, and Positions its gates, by range id.
	rangefollow.Cursor
	Positions []rangefollow.RangeStreamPosition
}

// Replica is a local copy of a span. It is safe for concurrent use.
type Replica struct {
	span   kv.Span
	shelf  *shelf
	writer *writer
	// follower is nil if the replica is read-only.
	follower *rangefollow.Follower

	// life ends, with the reason, when following has.
	life  context.Context
	end   context.CancelCauseFunc
	loop  sync.WaitGroup
	close func() error
}

// Open returns a replica of span that follows source until it is closed. It
// does not wait for the cluster; [Replica.Ready] does.
//
// A directory that fails its checks earns [kv.ErrDamaged], one of a newer
// format [kv.ErrVersion], and one that holds anything but a replica of this span
// [kv.ErrWrongStore]. That it is of another store shows only once a member
// answers, and from then on every read and wait fails with kv.ErrWrongStore.
func Open(source rangefollow.Source, span kv.Span, opts Options) (*Replica, error) {
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	follow := rangefollow.Options{
		Staged: true, Previous: opts.Previous, StopOnNewTimeline: opts.StopOnNewTimeline,
		Name: opts.Name, Logger: opts.Logger,
	}
	// Bad arguments must not leave a directory behind.
	if _, err := rangefollow.NewFollower(source, span, follow); err != nil {
		return nil, err
	}
	r, err := open(convert.Span(convert.SpanPB(span)).Clip(), opts)
	if err != nil {
		return nil, err
	}
	follow.From, follow.Positions = r.shelf.describe()
	if r.follower, err = rangefollow.NewFollower(source, span, follow); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	r.loop.Go(func() {
		err := r.follower.Run(r.life, r.writer)
		if r.life.Err() != nil {
			return
		}
		opts.Logger.Error("the replica has stopped following", "span", r.span.String(), "error", err)
		if errors.Is(err, kv.ErrWrongStore) {
			r.shelf.withdraw(err)
		}
		r.end(err)
	})
	return r, nil
}

func open(span kv.Span, opts Options) (*Replica, error) {
	if opts.Dir == "" {
		m := newMemory()
		return assemble(m, contents{span: span, snapshot: m.copy()}, opts.OnChange), nil
	}
	d, held, err := openDisk(opts.Dir, &span, opts.Logger)
	if err != nil {
		return nil, err
	}
	return assemble(d, held, opts.OnChange), nil
}

// OpenReadOnly opens the directory of a stopped replica, whatever its span, and
// follows nothing. It creates no directory. The logger may be nil.
func OpenReadOnly(dir string, logger hclog.Logger) (*Replica, error) {
	d, held, err := openDisk(dir, nil, logger)
	if err != nil {
		return nil, err
	}
	return assemble(d, held, nil), nil
}

func assemble(store storage, held contents, onChange func(Update)) *Replica {
	r := &Replica{span: held.span, shelf: newShelf(held)}
	r.writer = newWriter(store, r.shelf, held.state, onChange)
	r.life, r.end = context.WithCancelCause(context.Background())
	r.close = sync.OnceValue(func() error {
		r.end(errClosed)
		r.loop.Wait()
		err := r.writer.close()
		r.shelf.withdraw(errClosed)
		return errors.Join(err, store.close())
	})
	return r
}

var errClosed = fmt.Errorf("the replica is %w", kv.ErrClosed)

// Close stops following and releases the directory. Reads, those of open views
// included, then fail with [kv.ErrClosed].
func (r *Replica) Close() error { return r.close() }

// Done is closed once the replica has been closed or has stopped following for
// good. An unreachable cluster is no such reason.
func (r *Replica) Done() <-chan struct{} { return r.life.Done() }

// Err says why Done is closed, and is nil until then.
func (r *Replica) Err() error { return context.Cause(r.life) }

// Span returns the span that the replica holds. Do not change its bytes.
func (r *Replica) Span() kv.Span { return r.span }

// LSN returns the LSN that reads are answered at, or 0 until the replica is
// filled. While only other spans change, that of a replica on disk rises seldom,
// unless somebody waits for it to.
func (r *Replica) LSN() uint64 { return r.shelf.lsn() }

// Staleness returns an upper bound on how far the copy is behind: it holds every
// write that was acknowledged longer ago than that. It returns false if no bound
// is known yet. It stays under two seconds while the replica keeps up. Only this
// machine's clock is read: its wall clock, for a bound from before [Open].
func (r *Replica) Staleness() (time.Duration, bool) {
	at := r.shelf.currentAt()
	if at.IsZero() {
		return 0, false
	}
	return max(time.Since(at), 0), true
}

// Stats returns where the copy stands and what it has been sent, also after Close.
func (r *Replica) Stats() Stats {
	var stats Stats
	stats.Cursor, stats.Positions = r.shelf.describe()
	if r.follower != nil {
		stats.Stats = r.follower.Stats()
	}
	return stats
}

// Ready returns once the replica can answer reads, which one that was filled
// before can at once, however stale it is.
func (r *Replica) Ready(ctx context.Context) error { return r.WaitFor(ctx, 1) }

// WaitFor returns once the replica is at lsn or later. Pass it the LSN of a
// write to read that write. It is prompt even if lsn touched only other spans.
func (r *Replica) WaitFor(ctx context.Context, lsn uint64) error {
	lsn = max(lsn, 1)
	if err := r.shelf.err(); err != nil || r.LSN() >= lsn {
		return err
	}
	return r.wait(func() error { return r.follower.WaitFor(ctx, lsn) })
}

// WaitCurrent returns once the replica holds every write that was acknowledged
// before the call. It costs a new stream and a quorum round, so prefer
// [Replica.WaitFor] if the LSN is known.
func (r *Replica) WaitCurrent(ctx context.Context) error {
	return r.wait(func() error { return r.follower.WaitCurrent(ctx) })
}

// wait runs one of the follower's waits, and makes what it waited for readable.
func (r *Replica) wait(onFollower func() error) error {
	if err := r.Err(); err != nil {
		return err
	}
	if r.follower == nil {
		if r.LSN() == 0 {
			return ErrNotReady
		}
		return fmt.Errorf("%w: the replica is read-only, and stays at LSN %d", kv.ErrUnavailable, r.LSN())
	}
	err := onFollower()
	if err == nil {
		return r.writer.settle()
	}
	if errors.Is(err, kv.ErrWrongStore) {
		r.shelf.withdraw(err) // now, in case the caller reads before the loop has
	}
	if ended := r.Err(); ended != nil {
		return ended
	}
	return err
}
