package consensus

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
)

const (
	heartbeatInterval = wake.Beat / 2
	// Raft rests for up to 100 ms after an answer. So after a slower answer than
	// this, the next heartbeat could miss its beat and wait for another.
	quickAnswer = heartbeatInterval - electionTimeout/5
	// slowMemory is for how long after a slow answer heartbeats are not held.
	slowMemory = 2 * time.Second
)

// pace makes the heartbeats to all peers leave at one waking, where Raft would
// send each at random. A slow network or machine keeps Raft's own pace, and with
// it the whole margin before an election.
type pace struct {
	slowAt atomic.Pointer[time.Time]
}

// hold waits until a heartbeat should leave, and reports whether ctx still runs.
func (p *pace) hold(ctx context.Context) bool {
	if slowAt := p.slowAt.Load(); slowAt != nil && time.Since(*slowAt) < slowMemory {
		return ctx.Err() == nil
	}
	return wake.Tick(ctx, heartbeatInterval)
}

func (p *pace) answered(sent time.Time) {
	if now := time.Now(); now.Sub(sent) > quickAnswer {
		p.slowAt.Store(&now)
	}
}
