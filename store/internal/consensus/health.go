package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
)

const (
	healthInterval = wake.Beat
	// stallLimit is how long one write to the disk may take.
	stallLimit = 8 * time.Second
	// asideTime is how long a member that steps aside leaves the others to elect
	// one of their own.
	asideTime = 6 * electionTimeout
)

var errAside = errors.New("this member has stepped aside because of its disk")

// health is how this member's disk is doing, short of failing for good.
//
// A disk is short when it is nearly full or its background writes fail. The log
// still takes entries, so that renewals, trims and deletions go on, but no new
// data. A disk is stalled when a write hangs or waits for room. The member then
// takes no commands, and goes on by itself when the write does.
//
// Raft sends heartbeats whatever the disk does, so such a leader would lead for
// ever. It steps aside by falling silent, which needs no help from its main loop.
type health struct {
	logging, applying activity
	current           atomic.Pointer[condition]

	mu         sync.Mutex
	asideUntil time.Time
	shortage   error // as last measured
}

type condition struct {
	short, stalled error
	// changed is closed when another condition follows.
	changed chan struct{}
}

// activity watches one kind of write. Few are under way at once.
type activity struct {
	mu       sync.Mutex
	running  int
	progress time.Time
	full     error // what the latest try met, if that was a full disk
}

func (a *activity) begin() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.running++; a.running == 1 {
		a.progress = time.Now()
	}
}

// note records a step forward, or a try that found the disk full.
func (a *activity) note(full error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.progress, a.full = time.Now(), full
}

func (a *activity) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.running--
	a.progress, a.full = time.Now(), nil
}

func (a *activity) stall(what string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.full != nil:
		return fmt.Errorf("%s cannot be written: %w", what, a.full)
	case a.running > 0 && time.Since(a.progress) > stallLimit:
		return fmt.Errorf("a write to %s has hung for over %v", what, stallLimit)
	}
	return nil
}

// writeLog runs a write to bolt, for as long as it takes the disk to have room.
// Raft has no safe way to go on from a write that failed.
func (g *Group) writeLog(write func() error) error {
	g.health.logging.begin()
	defer g.health.logging.end()
	defer prometheus.NewTimer(g.Counters.LogWrite).ObserveDuration()
	for {
		err := guarded(write)
		if !pebbledb.IsDiskFull(err) || !g.started.Load() {
			return err
		}
		if g.health.logging.note(err); !g.sleep(healthInterval) {
			return err
		}
	}
}

// watchHealth touches no disk and calls nobody back, since either could hang
// with the very disk that it watches. That is left to the next two.
func (g *Group) watchHealth() {
	for applied := g.Machine.Meta(); g.tick(healthInterval); {
		if meta := g.Machine.Meta(); meta != applied { // a long entry commits in parts
			applied = meta
			g.health.applying.note(nil)
		}
		next := &condition{
			stalled: cmp.Or(g.health.logging.stall("the Raft log"), g.health.applying.stall("the state")),
			changed: make(chan struct{}),
		}
		g.health.mu.Lock()
		next.short = g.health.shortage
		g.health.mu.Unlock()
		if last := g.health.current.Load(); (last.short == nil) != (next.short == nil) || (last.stalled == nil) != (next.stalled == nil) {
			g.health.current.Store(next)
			close(last.changed)
		}
		if next.stalled != nil || next.short != nil && g.IsLeader() && g.othersHaveRoom() {
			g.health.mu.Lock()
			g.health.asideUntil = time.Now().Add(asideTime)
			g.health.mu.Unlock()
		}
	}
}

func (g *Group) measureRoom() {
	for more := true; more; more = g.tick(healthInterval) {
		shortage := g.Machine.Shortage()
		g.health.mu.Lock()
		g.health.shortage = shortage
		g.health.mu.Unlock()
	}
}

func (g *Group) reportProblems(last *condition) {
	for {
		select {
		case <-last.changed:
		case <-g.ctx.Done():
			return
		}
		last = g.health.current.Load()
		if problem := last.problem(); problem != nil {
			g.Logger.Error("this member takes no new data until its disk recovers", "error", problem)
		} else {
			g.Logger.Info("the disk has recovered")
		}
		if g.OnProblem != nil {
			g.OnProblem(last.problem())
		}
	}
}

func (c *condition) problem() error { return cmp.Or(c.stalled, c.short) }

// Problem says what is wrong with this member's disk, or is nil.
func (g *Group) Problem() error { return g.health.current.Load().problem() }

func (g *Group) isAside() bool {
	g.health.mu.Lock()
	defer g.health.mu.Unlock()
	return time.Now().Before(g.health.asideUntil)
}

// othersHaveRoom reports whether the other voters could take data by themselves.
func (g *Group) othersHaveRoom() bool {
	voters := g.latestVoters()
	roomy, _ := g.peers.byRoom(voters)
	return roomy > len(voters)/2
}

// RoomForData refuses new data while the leader, or too many voters for the
// rest to be a quorum, are short of room.
func (g *Group) RoomForData() error {
	if problem := g.Problem(); problem != nil {
		kind := kv.ErrUnavailable
		if pebbledb.IsDiskFull(problem) {
			kind = backend.ErrNoSpace
		}
		return fmt.Errorf("%w: the leader takes no new data: %w", kind, problem)
	}
	if !g.peers.anyShort.Load() {
		return nil
	}
	voters := g.latestVoters()
	if _, short := g.peers.byRoom(voters); len(voters)-short <= len(voters)/2 {
		return fmt.Errorf("%w: the disks of %d of the %d voters are full or failing", backend.ErrNoSpace, short, len(voters))
	}
	return nil
}

// byRoom counts the answering voters by what they say of their disks.
func (ps *peers) byRoom(voters []string) (roomy, short int) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for id, p := range ps.byID {
		switch {
		case !slices.Contains(voters, string(id)) || !p.toldRoom || time.Since(p.heard) > electionTimeout:
		case p.short:
			short++
		default:
			roomy++
		}
	}
	return roomy, short
}
