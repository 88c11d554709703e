package owner

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// lastStretch is how long a copy that was warm may take to reach its epoch. A
// cold one has no bound, since no other instance would do better.
const lastStretch = 5 * time.Second

// tenure is a Range and the call of the instance's function for it.
type tenure struct {
	*Range
	// returned receives the function's result. It is nil once that has been taken.
	returned chan error
}

// begin serves the lease, once the copy holds all that earlier owners wrote.
func (d *duty) begin(ctx context.Context) error {
	waiting, cancel := within(ctx, d.lease.Context())
	defer cancel()
	bounded := waiting
	if d.warmed.role != uninvolved {
		var stop context.CancelFunc
		bounded, stop = context.WithTimeout(waiting, lastStretch)
		defer stop()
	}
	fence := d.lease.Fence()
	switch err := d.copy.WaitFor(bounded, fence.Epoch); {
	case d.lease.Context().Err() != nil:
		d.letGo("its lease has ended")
		return nil
	case ctx.Err() != nil:
		return nil
	case err != nil:
		return fmt.Errorf("the local copy has not caught up: %w", err)
	}
	t := &tenure{Range: newRange(d.lease, d.copy), returned: make(chan error, 1)}
	d.tenure, d.warmed = t, order{}
	d.m.served.add(t.Range)
	d.m.functions.Add(1)
	go d.m.call(t.Range, t.returned)
	serving := state.Mark{Kind: state.Serving, Span: d.span, Fence: fence, Name: d.m.opts.Name, Address: d.m.opts.Address}
	d.m.marks.put(serving, state.Warm)
	d.m.opts.Logger.Debug("serving a range", "span", d.span, "fence", fence)
	return nil
}

func (i *Instance) call(r *Range, returned chan<- error) {
	err := errors.New("it ended its goroutine")
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			i.opts.Logger.Error("a range's function panicked", "span", r.span, "panic", value, "stack", string(debug.Stack()))
		}
		i.functions.Add(-1)
		returned <- err
	}()
	err = i.serve(r.ctx, r)
}

// watch waits for a reason to stop serving.
func (d *duty) watch(ctx context.Context) error {
	t := d.tenure
	select {
	case err := <-t.returned:
		if t.returned = nil; err != nil && t.over() == nil {
			return fmt.Errorf("its function failed: %w", err)
		}
	case <-t.ctx.Done():
	case <-d.lease.Context().Done():
	case <-ctx.Done():
	}
	if over := t.over(); over != nil {
		t.end(over)
		d.m.opts.Logger.Warn("lost a range", "span", d.span, "reason", over)
		d.letGo(over.Error())
	}
	return nil
}

// finish ends the tenure, if there is one, within the instance's StopTimeout.
func (d *duty) finish(why string) {
	t := d.tenure
	if t == nil {
		return
	}
	d.tenure = nil
	d.m.served.remove(t.Range)
	deadline := time.Now().Add(d.m.opts.StopTimeout)
	// Writes get half of the time, so that one in doubt does not use up the function's.
	draining, cancel := context.WithTimeout(d.lease.Context(), d.m.opts.StopTimeout/2)
	defer cancel()
	t.finish(draining, t.fenced(why))
	if t.returned == nil {
		return
	}
	select {
	case err := <-t.returned:
		d.m.opts.Logger.Debug("a range's function has stopped", "span", d.span, "result", err)
	case <-time.After(time.Until(deadline)):
		d.fail(fmt.Errorf("its function has not stopped within %v", d.m.opts.StopTimeout))
	}
}
