package owner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/planner"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// maxSweepDelays bounds, in multiples of Options.keep, how long changes put off a sweep.
const maxSweepDelays = 10

// membership is an instance for the length of one session. It keeps a duty
// running for each slot that names the session.
type membership struct {
	*Instance
	session   *client.Session
	marks     *marks
	penalties penalties

	// ctx ends with the session or the instance.
	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  sync.WaitGroup

	// Only run's goroutine touches the rest.
	duties map[string]*duty // by the start of the span
	// retired duties may not have let go of their spans yet.
	retired []*duty
	// owed counts the duties that are more than a standby's.
	owed int
	// kept holds the spans that were marked so.
	kept []kv.Span
	// sweeper is set while copies may be kept for no duty, as they have been since untidy.
	sweeper <-chan time.Time
	untidy  time.Time
}

func newMembership(i *Instance, session *client.Session) *membership {
	m := &membership{Instance: i, session: session, marks: newMarks(i.client, i.keys, session.ID()), duties: map[string]*duty{}}
	m.penalties = penalties{marks: m.marks, byStart: map[string]penalty{}}
	m.ctx, m.cancel = context.WithCancelCause(i.life)
	return m
}

// run returns why the membership has ended, once all of its ranges have.
func (m *membership) run() error {
	defer m.penalties.close()
	defer m.tasks.Wait()
	m.tasks.Go(func() { m.cancel(m.marks.run(m.ctx)) })
	m.tasks.Go(m.plan)
	watch := m.mirror.Watch()
	defer watch.Close()
	m.sweepLater()
	for leaving := m.leaving.Done(); ; {
		select {
		case <-watch.Signal:
			watch.Read(m.follow)
		case <-leaving:
			leaving = nil
			m.marks.write(m.keys.PutMember(m.member()))
		case <-m.sweeper:
			m.sweep()
		case <-m.session.Context().Done():
			m.cancel(context.Cause(m.session.Context()))
		case <-m.ctx.Done():
			return context.Cause(m.ctx)
		}
	}
}

func (m *membership) plan() {
	err := planner.Run(m.ctx, planner.Config{
		Client: m.client, Session: m.session, Keys: m.keys, Mirror: m.mirror, Logger: m.opts.Logger,
		WarmTimeout: m.opts.WarmTimeout, SizeInterval: m.opts.sizeInterval,
	})
	if err != nil && m.ctx.Err() == nil {
		m.end(fmt.Errorf("the instance cannot plan for its group: %w", err))
	}
}

// follow makes the duties match the plan.
func (m *membership) follow(s *state.State, changes state.Changes) {
	self, ok := s.Members[m.session.ID()]
	if !ok {
		m.cancel(fmt.Errorf("%w: the group no longer lists the instance", kv.ErrSessionEnded))
		return
	}
	starts := changes.Starts
	if changes.All {
		starts = map[string]struct{}{}
		for start := range m.duties {
			starts[start] = struct{}{}
		}
		for _, slot := range s.Slots() {
			starts[string(slot.Span.Start)] = struct{}{}
		}
	}
	var added []*duty
	for start := range starts {
		if d := m.review(s, start); d != nil {
			added = append(added, d)
		}
	}
	// Only now is every duty retired that a new one may overlap.
	if len(added) > 0 {
		m.retired = slices.DeleteFunc(m.retired, (*duty).finished)
	}
	for _, d := range added {
		var earlier []*duty
		for _, old := range m.retired {
			if old.span.Overlaps(d.span) {
				earlier = append(earlier, old)
			}
		}
		m.tasks.Go(func() { d.run(earlier) })
	}
	if self.Leaving && (m.owed == 0 || !hasStayers(s)) {
		m.end(errLeft)
	}
}

// review gives or takes the orders for the slot at start. It returns a duty that is new.
func (m *membership) review(s *state.State, start string) *duty {
	slot, _ := s.Slot([]byte(start))
	o := orderFor(s, slot, m.session.ID())
	d := m.duties[start]
	if d != nil && d.order.role > asStandby {
		m.owed--
	}
	if o.role > asStandby {
		m.owed++
	}
	if d != nil && o.role != uninvolved && d.span.Equal(slot.Span) {
		d.instruct(o)
		return nil
	}
	if d != nil {
		d.instruct(order{})
		delete(m.duties, start)
		m.retired = append(m.retired, d)
		m.sweepLater()
	}
	if o.role == uninvolved {
		return nil
	}
	if m.sweeper != nil {
		m.sweepLater()
	}
	m.duties[start] = newDuty(m, slot.Span, o)
	return m.duties[start]
}

func hasStayers(s *state.State) bool {
	for _, member := range s.Members {
		if !member.Leaving {
			return true
		}
	}
	return false
}

// sweepLater leaves time for the plan to settle. Dropping a copy at once would
// cost a new image after every split, and after a restart.
func (m *membership) sweepLater() {
	if m.sweeper == nil {
		m.untidy = time.Now()
	}
	if time.Since(m.untidy) < maxSweepDelays*m.opts.keep {
		m.sweeper = time.After(m.opts.keep)
	}
}

// sweep drops the copies that no duty needs. One that leaves may come back for them.
func (m *membership) sweep() {
	if m.sweeper = nil; m.leaving.Err() != nil {
		return
	}
	for _, span := range m.kept {
		m.marks.withdraw(span, state.Kept)
	}
	m.kept = nil
	var needed []kv.Span
	for _, d := range m.duties {
		needed = append(needed, d.span)
	}
	for _, span := range spanset.Set(m.copies.Kept()).Subtract(spanset.Of(needed...)) {
		if err := m.copies.Forget(span); err != nil {
			m.end(err)
		}
	}
	// What a retired duty still has open was not forgotten.
	if m.retired = slices.DeleteFunc(m.retired, (*duty).finished); len(m.retired) > 0 {
		m.sweepLater()
	}
}
