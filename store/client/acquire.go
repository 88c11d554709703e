package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Acquire is [Session.TryAcquire], but waits while any part of span is leased,
// even to this session. Waiters are served in no particular order. If ctx ends
// meanwhile, the error also matches [kv.ErrLeased] and names the holder.
func (s *Session) Acquire(ctx context.Context, span kv.Span) (*Lease, error) {
	var leased error
	for began := time.Now(); ; {
		lease, err := s.TryAcquire(ctx, span)
		if errors.Is(err, kv.ErrLeased) {
			leased = err
			if err = s.awaitVacancy(ctx, span, began); err == nil {
				continue
			}
		}
		if leased != nil && errors.Is(err, kv.ErrUnavailable) {
			err = fmt.Errorf("%w; gave up waiting: %w", leased, err)
		}
		return lease, err
	}
}

// awaitVacancy polls with queries, so that waiting writes nothing to the log.
func (s *Session) awaitVacancy(ctx context.Context, span kv.Span, began time.Time) error {
	ctx, cancel := within(ctx, s.ctx)
	defer cancel()
	r := retry{client: s.client}
	for {
		if err := r.sleep(ctx, pauseAfter(time.Since(began))); err != nil {
			return s.explain(err)
		}
		ranges, err := s.client.Ranges(ctx, span)
		if err != nil {
			return s.explain(err)
		}
		if !slices.ContainsFunc(ranges, func(r kv.Range) bool { return r.Holder != 0 }) {
			return nil
		}
	}
}

// TryAcquire makes span exactly one range and leases it to the session. If any
// part of span is leased, it fails with [kv.ErrLeased] and names the holder.
// After [kv.ErrOutcomeUnknown] there is nothing to clean up: should the lease
// turn out to be granted, the session releases it.
func (s *Session) TryAcquire(ctx context.Context, span kv.Span) (*Lease, error) {
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	acquire := &kvpb.Acquire{Session: uint64(s.id), Span: convert.SpanPB(span)}
	call, err := s.client.newCall(ctx, &kvpb.Request{Op: &kvpb.Request_Acquire{Acquire: acquire}}, nil)
	if err != nil {
		return nil, err
	}
	ctx, cancel := within(ctx, s.ctx)
	defer cancel()
	resp, err := call.run(ctx)
	if errors.Is(err, kv.ErrOutcomeUnknown) && s.client.spawn(func() { s.undoAcquire(&call) }) {
		return nil, err
	}
	call.finish()
	if errors.Is(err, kv.ErrSessionEnded) {
		s.end(err)
	}
	if err != nil {
		return nil, s.explain(err)
	}
	return s.hold(convert.Range(only(resp.GetRanges()))), nil
}

// undoAcquire sees through an acquire that its caller gave up on, under the
// same request id, and releases what it got. Looking for the lease would not
// do: the request may still be on its way.
func (s *Session) undoAcquire(acquire *call) {
	resp, err := acquire.run(s.ctx)
	acquire.finish()
	switch {
	case err == nil:
		s.disown(convert.Range(only(resp.GetRanges())).Fence())
	case errors.Is(err, kv.ErrOutcomeUnknown):
		s.giveUp(err)
	}
}

// disown makes sure that the session does not keep a lease that nobody uses.
func (s *Session) disown(fence kv.Fence) {
	if err := s.client.Release(s.ctx, fence); err != nil && !errors.Is(err, kv.ErrFenced) {
		s.giveUp(err)
	}
}

// giveUp lets the session expire, which is the one way left to be rid of a
// lease that it may hold.
func (s *Session) giveUp(err error) {
	if s.client.ctx.Err() == nil {
		s.end(fmt.Errorf("%w: it may hold a lease that it cannot release: %s", kv.ErrSessionEnded, err.Error()))
	}
}

// Adopt returns the lease that was passed to this session by [Lease.Transfer],
// given the fence that Transfer returned. It fails with [kv.ErrFenced] unless
// the session holds a lease with that fence.
//
// It searches all of the store's ranges. A caller that knows where the range is
// may pass spans, and only the ranges that overlap those are looked at.
func (s *Session) Adopt(ctx context.Context, fence kv.Fence, in ...kv.Span) (*Lease, error) {
	if s.ctx.Err() != nil {
		return nil, context.Cause(s.ctx)
	}
	held, err := s.held(ctx, in, fence)
	if err != nil {
		return nil, err
	}
	r, ok := held[fence]
	if !ok {
		return nil, fmt.Errorf("%w: session %d holds no lease with fence %v", kv.ErrFenced, s.id, fence)
	}
	return s.hold(r), nil
}

// held asks the store which ranges the session leases, in one span after another
// until every wanted fence is found. No spans means users' keys, then the reserved.
func (s *Session) held(ctx context.Context, spans []kv.Span, wanted ...kv.Fence) (map[kv.Fence]kv.Range, error) {
	if len(spans) == 0 {
		ctx, spans = reserved.Allow(ctx), []kv.Span{{}, reserved.All()}
	}
	held := map[kv.Fence]kv.Range{}
	for _, span := range spans {
		ranges, err := s.client.ranges(ctx, span, s.id)
		if err != nil {
			return nil, err
		}
		for _, r := range ranges {
			held[r.Fence()] = r
		}
		if !slices.ContainsFunc(wanted, func(f kv.Fence) bool { return held[f].Holder == 0 }) {
			break
		}
	}
	return held, nil
}

// explain replaces the error of a call that the session's end cut short.
func (s *Session) explain(err error) error {
	if s.ctx.Err() != nil && errors.Is(err, kv.ErrUnavailable) {
		return context.Cause(s.ctx)
	}
	return err
}

// hold returns the one Lease for a range that the store has granted.
func (s *Session) hold(r kv.Range) *Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	if lease := s.leases[r.Fence()]; lease != nil {
		return lease
	}
	lease := newLease(s, r)
	if s.cause != nil {
		lease.lose(s.cause)
	} else {
		s.leases[lease.fence] = lease
	}
	return lease
}

// drop ends a lease in this process.
func (s *Session) drop(lease *Lease, cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lease.lose(cause)
	if s.leases[lease.fence] == lease {
		delete(s.leases, lease.fence)
	}
}

// auditLeases finds out which leases were revoked, whenever a renewal says that
// some may have been. It runs apart from the renewals, so as never to delay one.
//
// Each lease remembers how far it has been audited. One mark for the session
// would miss a lease that was revoked before the answer to its acquire came.
// Suspects are chosen before the store is asked, so none is newer than the list.
func (s *Session) auditLeases() {
	for {
		select {
		case <-s.audit:
		case <-s.ctx.Done():
			return
		}
		lostLSN := s.lostLSN.Load()
		suspects := s.unauditedAt(lostLSN)
		if len(suspects) == 0 {
			continue
		}
		held, err := s.held(s.ctx, nil, convert.Each(suspects, (*Lease).Fence)...)
		if err != nil {
			continue // the next renewal asks again
		}
		for _, lease := range suspects {
			lease.audited = lostLSN
			if _, ok := held[lease.fence]; !ok && lease.ctx.Err() == nil {
				s.client.log.Warn("lease lost", "session", s.id, "span", lease.span, "fence", lease.fence)
				s.drop(lease, errors.New("it was revoked"))
			}
		}
	}
}

func (s *Session) unauditedAt(lsn uint64) []*Lease {
	s.mu.Lock()
	defer s.mu.Unlock()
	var leases []*Lease
	for _, lease := range s.leases {
		if lease.audited < lsn {
			leases = append(leases, lease)
		}
	}
	return leases
}
