package owner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// rejoinPause comes before each attempt to join again.
const rejoinPause = 200 * time.Millisecond

// enrol makes the instance a member under a new session, waiting out any outage.
// The mirror shows the member by the time it returns.
func (i *Instance) enrol(ctx context.Context) (*membership, error) {
	ctx, cancel := within(ctx, i.life)
	defer cancel()
	for {
		m, err := i.tryEnrol(ctx)
		passing := errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrOutcomeUnknown) || errors.Is(err, kv.ErrSessionEnded)
		if !passing || !sleep(ctx, rejoinPause) {
			return m, err
		}
		i.opts.Logger.Warn("trying again to join the group", "reason", err)
	}
}

func (i *Instance) tryEnrol(ctx context.Context) (*membership, error) {
	// The store may still have the last session, and with it the name.
	if i.lastSession != 0 {
		if err := i.client.EndSession(ctx, i.lastSession); err != nil {
			return nil, err
		}
	}
	if err := i.define(ctx); err != nil {
		return nil, err
	}
	// The planner does this too, but Join should promise it, and refuse a token that cannot.
	if err := i.client.Guard(ctx, i.opts.Span); err != nil {
		return nil, err
	}
	session, err := i.client.NewSession(ctx, i.opts.Name, i.opts.TTL)
	if err != nil {
		return nil, err
	}
	i.lastSession = session.ID()
	m := newMembership(i, session)
	if err := m.enter(ctx); err != nil {
		if lost := context.Cause(session.Context()); lost != nil {
			err = lost
		}
		m.cancel(err)
		_ = session.Close() // or else it expires
		return nil, err
	}
	return m, nil
}

func (i *Instance) define(ctx context.Context) error {
	o := i.opts
	return state.Define(ctx, i.client, i.keys, state.Definition{Span: o.Span, Ranges: o.Ranges, Standby: o.Standby, SplitSize: o.SplitSize})
}

func (m *membership) enter(ctx context.Context) error {
	ctx, cancel := within(ctx, m.session.Context())
	defer cancel()
	if err := m.markKept(ctx); err != nil {
		return err
	}
	var suspect kv.SessionID
	for { // again only after the name was waited for, or the group removed
		name := m.keys.Member(m.opts.Name)
		result, err := m.client.Txn(reserved.Allow(ctx), kv.Txn{
			If:   []kv.Compare{kv.Exists(m.keys.Definition()), kv.Absent(name)},
			Then: []kv.Op{m.keys.PutMember(m.member())},
			Else: []kv.Op{kv.Get(name)},
		})
		if err == nil {
			// The group may have been removed or redefined, which a member prevents from now on.
			err = m.define(ctx)
		}
		if err == nil {
			err = m.mirror.WaitFor(ctx, result.LSN)
		}
		if err != nil || result.Succeeded {
			return err
		}
		for _, namesake := range result.Ops[0].Items {
			taken := fmt.Errorf("%w: group %q has a live instance named %q, in session %d", kv.ErrInvalid, m.keys, m.opts.Name, namesake.Session)
			if namesake.Session == suspect {
				return taken
			}
			if suspect = namesake.Session; !m.outwait(ctx, suspect) {
				return fmt.Errorf("%w; gave up waiting: %w", taken, ctx.Err())
			}
		}
	}
}

// outwait gives a session the time to expire, and reports whether ctx lasted. An
// outage cannot use that time up: one as long as the TTL ends ctx with the session.
func (m *membership) outwait(ctx context.Context, id kv.SessionID) bool {
	m.opts.Logger.Info("the instance's name is taken; waiting for that session to expire", "session", id)
	patience, cancel := context.WithTimeout(ctx, 2*m.opts.TTL+m.opts.grace)
	defer cancel()
	m.mirror.Await(patience, func(s *state.State) bool {
		_, live := s.Members[id]
		return !live
	})
	return ctx.Err() == nil
}

// markKept tells the planner which ranges the instance would resume cheaply.
func (m *membership) markKept(ctx context.Context) error {
	kept := spanset.Set(m.copies.Kept())
	if len(kept) == 0 {
		return nil
	}
	if err := m.mirror.WaitCurrent(ctx); err != nil {
		return err
	}
	m.mirror.Read(func(s *state.State) {
		for _, slot := range s.Slots() {
			if kept.Overlaps(slot.Span) {
				m.marks.put(state.Mark{Kind: state.Kept, Span: slot.Span})
				m.kept = append(m.kept, slot.Span)
			}
		}
	})
	return m.marks.flush(ctx)
}

func (m *membership) member() state.Member {
	return state.Member{
		Session: m.session.ID(), Name: m.opts.Name, Address: m.opts.Address,
		Leaving: m.leaving.Err() != nil, StopTimeout: m.opts.StopTimeout,
	}
}
