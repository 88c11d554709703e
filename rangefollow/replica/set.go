package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/btree"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

// SetOptions configures [OpenSet].
type SetOptions struct {
	// Dir holds the copies, and is created if need be. Empty keeps them in memory.
	Dir string
	// Name labels the set's streams in status reports.
	Name string
	// Logger hears of refusals, broken streams and failures. Nil logs nothing.
	Logger hclog.Logger

	_ [0]func() // not comparable, so that fields of any type can be added
}

// Set is local copies of many spans, which come and go. They share one database
// and, once they have caught up, one stream. It is safe for concurrent use.
type Set struct {
	source rangefollow.Source
	opts   SetOptions
	depot  depot

	// life ends, with the reason, when following has.
	life  context.Context
	end   context.CancelCauseFunc
	loop  sync.WaitGroup
	close func() error
	// work tells the keeper to compare the cohorts with the parts.
	work wake.Signal

	// mu is never held during I/O.
	mu sync.RWMutex
	// parts are the open ones, by start. They do not overlap, and the keys that
	// bound them add up to boundsSize.
	parts      btree.Map[string, *Part]
	boundsSize int
	// cohorts are being followed, and idle holdings only kept. No two of them all
	// overlap. Only the keeper changes these two, so it reads them without mu.
	cohorts []*cohort
	idle    []*holding
	// doomed has been forgotten, and has yet to be deleted.
	doomed spanset.Set
	// regrouped is closed and replaced whenever parts may have changed cohorts.
	regrouped chan struct{}
}

// OpenSet returns a set without parts. It does not wait for the cluster, and
// refuses a directory as [Open] does. If that turns out to be of another store,
// every part fails with [kv.ErrWrongStore].
func OpenSet(source rangefollow.Source, opts SetOptions) (*Set, error) {
	if opts.Logger == nil {
		opts.Logger = hclog.NewNullLogger()
	}
	s := &Set{source: source, opts: opts, work: wake.New(), regrouped: make(chan struct{})}
	// Bad arguments must not leave a directory behind.
	if err := s.check(kv.Span{}); err != nil {
		return nil, err
	}
	if opts.Dir == "" {
		s.depot = newMemory()
	} else {
		d, held, err := openDisk(opts.Dir, &setSpan, opts.Logger)
		if err != nil {
			return nil, err
		}
		held.snapshot.close()
		s.depot, s.idle = d, held.holdings
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	s.loop.Go(func() { s.fail(newKeeper(s).run()) })
	return s, nil
}

// check refuses a span that cannot be followed.
func (s *Set) check(span kv.Span) error {
	_, err := rangefollow.NewFollower(s.source, span, rangefollow.Options{Name: s.opts.Name})
	return err
}

// own checks a caller's span, and returns a copy of its users' keys.
func (s *Set) own(span kv.Span) (kv.Span, error) {
	if err := errors.Join(s.Err(), s.check(span)); err != nil {
		return span, err
	}
	if !span.Overlaps(kv.Span{}.Clip()) {
		return span, fmt.Errorf("%w: a set holds users' keys, and %v has none", kv.ErrInvalid, span)
	}
	span = convert.Span(convert.SpanPB(span)).Clip()
	return kv.Span{Start: slices.Clone(span.Start), End: slices.Clone(span.End)}, nil
}

// Add starts following span, which must not overlap an open part. It waits for
// nothing; [Part.Ready] does. Whatever is kept of span, under any bounds, is sent
// only what it missed. Parts that are added together are filled together, on a
// stream of their own. The open parts are bounded by [kv.MaxRanges] and
// [kv.MaxFollowSpansSize].
func (s *Set) Add(span kv.Span) (*Part, error) {
	span, err := s.own(span)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &Part{set: s, span: span, cohort: s.cohortOf(span)}
	if err := s.admit(p); err != nil {
		return nil, err
	}
	p.life, p.end = context.WithCancelCause(s.life)
	s.parts.Set(string(span.Start), p)
	s.boundsSize += p.boundsSize()
	s.doomed = s.doomed.Subtract(spanset.Set{span})
	s.work.Raise()
	return p, nil
}

// admit refuses a part that overlaps another, or that would not fit on one stream
// with them. It needs mu.
func (s *Set) admit(p *Part) (err error) {
	s.parts.Descend(string(p.span.End), func(_ string, other *Part) bool {
		if other.span.Overlaps(p.span) {
			err = fmt.Errorf("%w: %v overlaps the open part %v", kv.ErrInvalid, p.span, other.span)
		}
		return bytes.Equal(other.span.Start, p.span.End)
	})
	switch {
	case s.parts.Len() >= kv.MaxRanges:
		return backend.Exceeded("number of parts", kv.MaxRanges)
	case s.boundsSize+p.boundsSize() > kv.MaxFollowSpansSize:
		return backend.Exceeded("size of the parts' spans", kv.MaxFollowSpansSize)
	}
	return err
}

// Kept returns the spans that the set has a copy of, however stale, whether or
// not a part is open on them. They are in key order, with neighbours joined. Do
// not change their bytes.
func (s *Set) Kept() []kv.Span {
	s.mu.RLock()
	defer s.mu.RUnlock()
	var kept []kv.Span
	for _, h := range s.idle {
		if h.filled() {
			kept = append(kept, h.spans...)
		}
	}
	for _, c := range s.cohorts {
		if c.shelf.cursor().LSN != 0 {
			kept = append(kept, c.spans...)
		}
	}
	return spanset.Of(kept...).Subtract(s.doomed)
}

// Forget gives up what is kept of span, except where a part is open. The keys are
// deleted in the background, by Close at the latest, unless they are added again
// first.
func (s *Set) Forget(span kv.Span) error {
	span, err := s.own(span)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var open spanset.Set
	s.parts.Descend(string(span.End), func(_ string, p *Part) bool {
		open = append(open, p.span)
		return bytes.Compare(p.span.Start, span.Start) > 0
	})
	slices.Reverse(open)
	s.doomed = s.doomed.Union(spanset.Set{span}.Subtract(open))
	s.work.Raise()
	return nil
}

// Close closes every part, and releases the directory.
func (s *Set) Close() error { return s.close() }

// Done is closed once the set has been closed or has stopped following for good.
// An unreachable cluster is no such reason.
func (s *Set) Done() <-chan struct{} { return s.life.Done() }

// Err says why Done is closed, and is nil until then. Every part's reads and
// waits fail with it.
func (s *Set) Err() error { return context.Cause(s.life) }

func (s *Set) fail(err error) {
	if s.life.Err() == nil {
		s.opts.Logger.Error("the replica set has stopped following", "error", err)
		s.end(err)
	}
}

func (s *Set) shutDown() error {
	s.end(errClosed)
	s.loop.Wait()
	var err error
	if errors.Is(s.Err(), errClosed) {
		k := newKeeper(s)
		err = errors.Join(k.regroup(s.cohorts, nil, nil), k.purge())
	}
	return errors.Join(err, s.depot.close())
}

// wanted returns the keys of the open parts. It needs mu.
func (s *Set) wanted() spanset.Set {
	spans := make([]kv.Span, 0, s.parts.Len())
	for _, p := range s.parts.Scan {
		spans = append(spans, p.span)
	}
	return spanset.Of(spans...)
}

// cohortOf returns the cohort that has all of span, or nil. It needs mu.
func (s *Set) cohortOf(span kv.Span) *cohort {
	for _, c := range s.cohorts {
		if c.spans.Covers(span) {
			return c
		}
	}
	return nil
}

// install replaces the cohorts and the idle holdings, and moves the parts over.
func (s *Set) install(cohorts []*cohort, idle []*holding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cohorts, s.idle = cohorts, idle
	for _, p := range s.parts.Scan {
		p.moveTo(s.cohortOf(p.span))
	}
	close(s.regrouped)
	s.regrouped = make(chan struct{})
}
