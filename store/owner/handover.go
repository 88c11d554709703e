package owner

import (
	"context"
	"errors"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// The pause between looks at a span that others still lease is an eighth of the
// wait so far, within these bounds.
const (
	minLook = 2 * time.Millisecond
	maxLook = 500 * time.Millisecond
)

// strayAfter leaves a holder time to say that it serves, or to let go by itself.
const strayAfter = 200 * time.Millisecond

// obtain gets the lease, unless ctx ends first.
func (d *duty) obtain(ctx context.Context, o order) (err error) {
	if o.handed != (kv.Fence{}) {
		if d.lease, err = d.m.session.Adopt(d.m.ctx, o.handed, d.span); !errors.Is(err, kv.ErrFenced) {
			return err
		}
	}
	if d.lease, err = d.m.session.TryAcquire(d.m.ctx, d.span); !errors.Is(err, kv.ErrLeased) {
		return err
	}
	for began := time.Now(); sleep(ctx, min(max(time.Since(began)/8, minLook), maxLook)); {
		if blocked, err := d.look(o, time.Since(began)); err != nil || !blocked {
			return err
		}
	}
	return nil
}

// look reports whether others' leases still stand in the way. It also picks up
// after a transfer whose fence was never published.
func (d *duty) look(o order, waited time.Duration) (blocked bool, err error) {
	ranges, err := d.m.client.Ranges(d.m.ctx, d.span)
	for _, r := range ranges {
		own, whole := r.Holder == d.m.session.ID(), r.Span.Equal(d.span)
		switch {
		case r.Holder == 0:
		case own && whole:
			d.lease, err = d.m.session.Adopt(d.m.ctx, r.Fence(), d.span)
		case whole && o.role == asOwner && r.Holder == o.peer:
			d.announce(o.peer, r.Fence())
		case own || (waited > strayAfter && d.m.isStray(r)):
			err = d.m.client.Release(d.m.ctx, r.Fence())
		default:
			blocked = true
		}
		if errors.Is(err, kv.ErrFenced) {
			err = nil
		} else if err != nil {
			break
		}
	}
	return blocked, err
}

// isStray reports whether a member holds r with no call to, and does not serve it.
// That is left when the plan changes during a transfer. The holder never hears of
// the lease, and the planner would revoke it only after StopTimeout.
func (m *membership) isStray(r kv.Range) (stray bool) {
	// Whatever gave the holder a call to the range was written before its epoch.
	if m.mirror.WaitFor(m.ctx, r.Fence().Epoch) != nil {
		return false
	}
	m.mirror.Read(func(s *state.State) {
		slot, _ := s.Slot(r.Span.Start)
		_, member := s.Members[r.Holder]
		_, serving := s.Mark(state.Serving, r.Span, r.Holder)
		called := slot.Span.Equal(r.Span) && (slot.Owner == r.Holder || slot.Next == r.Holder)
		stray = member && !serving && !called
	})
	return stray
}

// handOver finishes the range and passes its lease on.
func (d *duty) handOver(to kv.SessionID) {
	const why = "it has been handed to another instance"
	d.finish(why)
	fence, err := d.lease.Transfer(d.m.ctx, to)
	if err != nil {
		d.m.opts.Logger.Info("a handover was not completed", "span", d.span, "to", to, "reason", err)
		d.letGo(why)
		if errors.Is(err, kv.ErrSessionEnded) {
			d.handedTo = to // there is nothing to do until the plan shows that
		}
		return
	}
	d.lease = nil
	d.announce(to, fence)
}

func (d *duty) announce(to kv.SessionID, fence kv.Fence) {
	d.handedTo = to
	d.m.marks.put(state.Mark{Kind: state.Handed, Span: d.span, To: to, Fence: fence}, state.Serving)
	d.m.opts.Logger.Debug("handed a range over", "span", d.span, "to", to)
}

// letGo finishes the range and releases its lease, if there is one.
func (d *duty) letGo(why string) {
	if d.lease == nil {
		return
	}
	d.finish(why)
	// A membership that has ended gives up all of its leases in one command.
	if d.m.ctx.Err() == nil {
		if err := d.lease.Release(d.m.ctx); err != nil && d.lease.Context().Err() == nil {
			d.m.cancel(err)
		}
	}
	d.lease = nil
	d.m.marks.withdraw(d.span, state.Serving)
}
