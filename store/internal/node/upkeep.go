package node

import (
	"time"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/wake"
)

const (
	trimInterval    = 500 * time.Millisecond
	recountInterval = time.Second
	// Looking for old records reads the disk for every range, so it is done only
	// this many times per retention period, or once per maxAgeInterval.
	agePasses      = 20
	maxAgeInterval = time.Minute
)

// whileLeading proposes what plan finds to do, at intervals. Upkeep has entries
// of its own, so it gets through however full the queue of commands is. What
// fails is found again next time.
func (n *Node) whileLeading(interval func() time.Duration, plan func(*fsm.View) (*statepb.Entry, error)) {
	for wake.Tick(n.ctx, interval()) {
		if !n.group.IsLeader() {
			continue
		}
		view := n.machine.View()
		entry, err := plan(view)
		view.Close()
		if err == nil && len(entry.Expiries)+len(entry.Trims)+len(entry.Recounts) > 0 {
			if _, err = n.group.Propose(entry); err == nil {
				n.counters.Expiries.Add(float64(len(entry.Expiries)))
			}
			n.group.Announce()
		}
		if err != nil {
			n.cfg.Logger.Debug("upkeep will be tried again", "error", err)
		}
	}
}

func every(interval time.Duration) func() time.Duration {
	return func() time.Duration { return interval }
}

func (n *Node) expireSessions() {
	interval := func() time.Duration {
		if n.group.IsLeader() && n.liveness.mayFallDue(time.Now().Add(wake.Beat)) {
			return expiryInterval
		}
		return wake.Beat
	}
	n.whileLeading(interval, func(*fsm.View) (*statepb.Entry, error) {
		return &statepb.Entry{Expiries: n.liveness.due(n.group.Term(), time.Now())}, nil
	})
}

func (n *Node) trimHistory() {
	var lastAgePass time.Time
	n.whileLeading(every(trimInterval), func(view *fsm.View) (*statepb.Entry, error) {
		var before time.Time
		if now := time.Now(); now.Sub(lastAgePass) >= min(n.cfg.History/agePasses, maxAgeInterval) {
			before, lastAgePass = now.Add(-n.cfg.History), now
		}
		trims, err := view.PlanTrims(before, n.cfg.HistorySize)
		return &statepb.Entry{Trims: trims}, err
	})
}

func (n *Node) recountRanges() {
	n.whileLeading(every(recountInterval), func(view *fsm.View) (*statepb.Entry, error) {
		recounts, err := view.Recount(n.ctx)
		return &statepb.Entry{Recounts: recounts}, err
	})
}

// sweep runs on every member, and deletes the bytes that trims have let go.
func (n *Node) sweep() {
	for n.sweepDue.Wait(n.ctx) {
		if err := n.machine.Sweep(n.ctx); err != nil && n.ctx.Err() == nil {
			n.cfg.Logger.Error("cannot delete trimmed history", "error", err)
		}
	}
}
