package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	// The pause between attempts doubles from minBackoff to maxBackoff while they
	// get nowhere. Trying itself never ends.
	minBackoff = 20 * time.Millisecond
	maxBackoff = 5 * time.Second
	// reportTimeout and maxFailureRunes bound the note of an error that List shows.
	reportTimeout   = time.Second
	maxFailureRunes = 1000
)

// ErrRemoved ends a copy that was waiting, as a standby or to try again, when its
// pipeline was removed.
var ErrRemoved = errors.New("it was removed")

// Run runs a pipeline from its last checkpoint, which is kept in the store of c.
// While another copy runs, it waits as a standby. After an error, or the loss of
// its lease, it stops the plugins, backs off and recovers.
//
// It returns nil once the job has completed, an error that matches ctx's when that
// ends, and otherwise one that is [Permanent]. By then every plugin is stopped.
func Run(ctx context.Context, c *client.Client, opts Options) error {
	if err := opts.complete(); err != nil {
		return Permanent(err)
	}
	r := &runner{client: c, opts: opts}
	for r.backoff = minBackoff; ; r.backoff = min(2*r.backoff, maxBackoff) {
		err := r.attempt(ctx)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case IsPermanent(err):
			return fmt.Errorf("pipeline %q: %w", opts.Name, err)
		}
		pause := r.backoff/2 + mathrand.N(r.backoff/2)
		opts.Logger.Warn("failed, and will recover", "in", pause.Round(time.Millisecond), "error", err)
		if sleep(ctx, pause) != nil {
			return fmt.Errorf("%w (last attempt: %s)", ctx.Err(), err.Error())
		}
	}
}

// runner is what one copy of a pipeline keeps from one lease to the next.
type runner struct {
	client *client.Client
	opts   Options
	// id is the pipeline's, from when this copy first saw it.
	id      string
	backoff time.Duration
}

// attempt runs the job under one lease. No lease outlives an error: the next one
// fences a checkpoint of unknown outcome, so what is read under it is final, and
// meanwhile a standby that may fare better has its turn.
func (r *runner) attempt(ctx context.Context) error {
	// A standby must know the id too, or it would bring a removed pipeline back.
	if _, err := r.load(ctx); err != nil {
		return err
	}
	session, err := r.client.NewSession(ctx, r.opts.Name, r.opts.TTL)
	if err != nil {
		return storeError("open a session", err)
	}
	defer func() { _ = session.Close() }() // or else it expires
	lease, err := session.TryAcquire(reserved.Allow(ctx), spanOf(r.opts.Name))
	if errors.Is(err, kv.ErrLeased) {
		r.opts.Logger.Info("another copy runs; waiting as a standby")
		lease, err = session.Acquire(reserved.Allow(ctx), spanOf(r.opts.Name))
	}
	if err != nil {
		return storeError("take the lease", err)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(lease.Context(), cancel)()
	err = r.lead(ctx, lease)
	if lost := context.Cause(lease.Context()); err != nil && lost != nil {
		return lost // whatever a plugin made of that
	}
	return err
}

func (r *runner) lead(ctx context.Context, lease *client.Lease) error {
	s, err := r.load(ctx)
	if err != nil {
		return err
	}
	if s.ID == "" {
		// Outputs file their positions under the id, so it is stored before they start.
		s = state{ID: rand.Text(), Description: r.opts.Description}
		if err := s.store(ctx, lease, r.opts.Name); err != nil {
			return err
		}
		r.id = s.ID
	}
	r.opts.Logger.Info("running", "replica_version", lease.Fence().Epoch, "from_epoch", s.Epoch)
	j, began := newJob(r.opts, lease, s), time.Now()
	err = j.run(ctx)
	if j.progressed || time.Since(began) > 2*maxBackoff {
		r.backoff = minBackoff
	}
	if err != nil && ctx.Err() == nil {
		r.report(ctx, lease, err)
	}
	return err
}

// load reads the state, and checks that this copy may go on from it.
func (r *runner) load(ctx context.Context) (state, error) {
	s, err := loadState(ctx, r.client, r.opts.Name)
	if err != nil {
		return s, err
	}
	if r.id != "" && r.id != s.ID {
		return s, Permanent(ErrRemoved)
	}
	r.id = s.ID
	return s, s.fits(r.opts)
}

// report leaves a failure for [List] to show, if the store will take it.
func (r *runner) report(ctx context.Context, lease *client.Lease, failure error) {
	ctx, cancel := context.WithTimeout(reserved.Allow(ctx), reportTimeout)
	defer cancel()
	if _, err := lease.Put(ctx, keyOf(r.opts.Name, failureKey), fmt.Appendf(nil, "%.*s", maxFailureRunes, failure)); err != nil {
		r.opts.Logger.Debug("the failure was not stored", "error", err)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
