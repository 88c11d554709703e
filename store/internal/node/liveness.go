package node

import (
	"sync"
	"time"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/statepb"
)

const (
	// expiryInterval is how often the leader looks while a session is nearly due.
	expiryInterval = 50 * time.Millisecond
	// sessionGrace is the time that a holder gets to reach a new leader. It is
	// given once for each renewal, so elections cannot keep a dead session alive.
	sessionGrace = 2 * time.Second
	// maxExpiries bounds one entry.
	maxExpiries = 1024
)

// liveness notes on this member's own clock when each session falls due. Every
// member keeps it, so that an election does not restart the TTLs. A renewal is
// applied after it was sent, so the holder always gives up first.
type liveness struct {
	mu        sync.Mutex
	term      uint64    // of the last entry applied
	graceEnd  time.Time // of that term
	deadlines map[uint64]deadline
	// earliest is at or before every deadline, and saves most scans.
	earliest time.Time
}

type deadline struct {
	at       time.Time
	renewals uint64
	graced   bool
}

// reset replaces the sessions. Those not renewed since keep their deadlines,
// and the rest have their whole TTL until a peer knows better.
func (l *liveness) reset(renewals []fsm.Renewal, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.deadlines
	l.deadlines, l.earliest = make(map[uint64]deadline, len(renewals)), now
	for _, r := range renewals {
		if d := old[r.Session]; d.renewals == r.Count {
			l.deadlines[r.Session] = d
		} else {
			l.renew(r, now)
		}
	}
}

func (l *liveness) note(term uint64, renewals []fsm.Renewal, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if term != l.term {
		l.term, l.graceEnd = term, now.Add(sessionGrace)
		for id, d := range l.deadlines {
			l.set(id, l.withGrace(d))
		}
	}
	for _, r := range renewals {
		l.renew(r, now)
	}
}

func (l *liveness) renew(r fsm.Renewal, now time.Time) {
	if r.TTL == 0 {
		delete(l.deadlines, r.Session)
		return
	}
	l.set(r.Session, deadline{at: now.Add(r.TTL), renewals: r.Count})
}

func (l *liveness) set(session uint64, d deadline) {
	if l.deadlines[session] = d; d.at.Before(l.earliest) {
		l.earliest = d.at
	}
}

func (l *liveness) withGrace(d deadline) deadline {
	if !d.graced && d.at.Before(l.graceEnd) {
		d.at, d.graced = l.graceEnd, true
	}
	return d
}

// report returns the deadlines for a peer, whose clock has another origin.
func (l *liveness) report(now time.Time) (all []*peerpb.Deadline) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, d := range l.deadlines {
		all = append(all, &peerpb.Deadline{Session: id, Renewals: d.renewals, LeftMicro: d.at.Sub(now).Microseconds(), Graced: d.graced})
	}
	return all
}

// adopt takes over the earlier of a peer's deadlines. None is ever too early,
// since the peer too counts from after the renewal was sent.
func (l *liveness) adopt(reported []*peerpb.Deadline, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range reported {
		theirs := l.withGrace(deadline{now.Add(time.Duration(r.LeftMicro) * time.Microsecond), r.Renewals, r.Graced})
		if own, ok := l.deadlines[r.Session]; ok && own.renewals == theirs.renewals && theirs.at.Before(own.at) {
			l.set(r.Session, theirs)
		}
	}
}

// count returns the number of sessions.
func (l *liveness) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.deadlines)
}

// mayFallDue reports whether a session may be due by then.
func (l *liveness) mayFallDue(by time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.earliest.Before(by)
}

// due returns the sessions that the leader of term should expire. There are
// none until it has applied an entry of its own, and so every earlier renewal.
func (l *liveness) due(term uint64, now time.Time) (expiries []*statepb.Expiry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if term != l.term || now.Before(l.earliest) {
		return nil
	}
	l.earliest = now.Add(time.Hour)
	for id, d := range l.deadlines {
		if d.at.Before(l.earliest) {
			l.earliest = d.at
		}
		if !d.at.After(now) && len(expiries) < maxExpiries {
			expiries = append(expiries, &statepb.Expiry{Session: id, Renewals: d.renewals})
		}
	}
	return expiries
}
