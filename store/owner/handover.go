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
		if blocked, err := d.look(o); err != nil || !blocked {
			return err
		}
	}
	return nil
}

// look reports whether others' leases still stand in the way. It also picks up
// after a transfer whose fence was never published.
func (d *duty) look(o order) (blocked bool, err error) {
	ranges, err := d.m.client.Ranges(d.m.ctx, d.span)
	for _, r := range ranges {
		own, whole := r.Holder == d.m.session.ID(), r.Span.Equal(d.span)
		switch {
		case r.Holder == 0:
		case own && whole:
			d.lease, err = d.m.session.Adopt(d.m.ctx, r.Fence(), d.span)
		case own:
			err = d.m.client.Release(d.m.ctx, r.Fence())
		case whole && o.role == asOwner && r.Holder == o.peer:
			d.announce(o.peer, r.Fence())
		default:
			blocked = true
		}
	}
	if errors.Is(err, kv.ErrFenced) {
		err = nil
	}
	return blocked, err
}

// handOver finishes the range and passes its lease on.
func (d *duty) handOver(to kv.SessionID) {
	const why = "it has been handed to another instance"
	d.finish(why)
	fence, err := d.lease.Transfer(d.m.ctx, to)
	if err != nil {
		d.m.opts.Logger.Warn("a handover failed", "span", d.span, "to", to, "error", err)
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
