// Package planner keeps a group's plan up to date, on whichever instance leases
// it. It feeds package plan with the group's state, and adds what needs a clock
// or the store: the first cut, requests, splits by size, and deadlines.
//
// All that a planner knows beyond the stored state is how long it has waited and
// what it has just cut, so a successor just starts over.
package planner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

const (
	defaultWarmTimeout  = 30 * time.Second
	defaultSizeInterval = 5 * time.Second
	// retryPause follows a term that failed. Run never gives up on those.
	retryPause = time.Second
	// resignTimeout bounds the release of the plan's lease.
	resignTimeout = time.Second
)

// Config is what [Run] needs.
type Config struct {
	Client  *client.Client
	Session *client.Session
	Keys    state.Keys
	// Mirror is of all the group's state. The caller runs it.
	Mirror *state.Mirror
	// Logger hears of terms, splits and missed deadlines. Nil is silent.
	Logger hclog.Logger
	// WarmTimeout is how long a range's first successor has to get warm. Each that
	// is passed over doubles it, so that a large range does move. Zero means 30 seconds.
	WarmTimeout time.Duration
	// SizeInterval is how often a group with a SplitSize measures its ranges.
	// Zero means 5 seconds.
	SizeInterval time.Duration
}

// Run plans whenever it can lease the plan, and costs the store nothing while
// another does. It returns nil once ctx or the session has ended, or else an
// error that trying again would not cure.
func Run(ctx context.Context, cfg Config) error {
	cfg.WarmTimeout = cmp.Or(cfg.WarmTimeout, defaultWarmTimeout)
	cfg.SizeInterval = cmp.Or(cfg.SizeInterval, defaultSizeInterval)
	if cfg.Logger == nil {
		cfg.Logger = hclog.NewNullLogger()
	}
	ctx, cancel := context.WithCancel(reserved.Allow(ctx))
	defer cancel()
	defer context.AfterFunc(cfg.Session.Context(), cancel)()

	var tried uint64
	vacated := func(s *state.State) bool {
		if s.Definition == nil || s.Vacated <= tried {
			return false
		}
		tried = s.Vacated
		return true
	}
	for cfg.Mirror.Await(ctx, vacated) {
		lease, err := cfg.Session.TryAcquire(ctx, cfg.Keys.Plan())
		if errors.Is(err, kv.ErrLeased) {
			continue
		} else if err == nil {
			err = serve(ctx, cfg, lease)
		}
		if ctx.Err() != nil || cfg.Session.Context().Err() != nil {
			break
		} else if incurable(err) {
			return fmt.Errorf("planning for group %q: %w", cfg.Keys, err)
		}
		cfg.Logger.Warn("planning was interrupted", "reason", err)
		tried = 0
		sleep(ctx, retryPause)
	}
	return nil
}

// incurable leaves out [kv.ErrLimit]: a store with too many ranges may have room later.
func incurable(err error) bool {
	return slices.ContainsFunc([]error{kv.ErrDenied, kv.ErrInvalid, kv.ErrVersion, kv.ErrWrongStore, kv.ErrClosed},
		func(kind error) bool { return errors.Is(err, kind) })
}

// serve plans under one lease, and gives it up. So a write of unknown outcome
// cannot land after the next term has read the state.
func serve(ctx context.Context, cfg Config, lease *client.Lease) error {
	cfg.Logger.Debug("planning", "fence", lease.Fence())
	t := &term{Config: cfg, lease: lease, oversized: make(chan split, maxSplits), waits: map[string]*wait{}, recut: map[string]kv.SessionID{}}
	running, during := errgroup.WithContext(ctx)
	running.Go(func() error {
		select {
		case <-lease.Context().Done():
			return context.Cause(lease.Context())
		case <-during.Done():
			return nil
		}
	})
	running.Go(func() error {
		if err := t.begin(during); err != nil {
			return err
		}
		if t.definition.SplitSize > 0 {
			running.Go(func() error { return t.measure(during) })
		}
		return t.run(during)
	})
	err := running.Wait()
	for {
		resign, cancel := context.WithTimeout(context.WithoutCancel(ctx), resignTimeout)
		_ = lease.Release(resign) // the lease's context tells whether it is over
		cancel()
		if lease.Context().Err() != nil || !sleep(ctx, retryPause) {
			return err
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
