package owner

import (
	"context"
	"sync"
)

// gate admits the calls of one [Range]. It holds them back while a write is in
// doubt, and refuses them once it is shut.
type gate struct {
	mu     sync.Mutex
	reason error // why the gate is shut; nil while it is open
	// seen is the latest LSN that a transaction was answered at.
	seen uint64
	// writing counts the transactions that were admitted and are not settled,
	// and doubts those of them whose callers were told that the outcome is unknown.
	writing, doubts int
	// changed is closed when a waiter may be able to go on. It is nil without one.
	changed chan struct{}
}

// read admits a read, and returns the LSN that it must be answered at or after.
func (g *gate) read(ctx context.Context) (uint64, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.admit(ctx)
	return g.seen, err
}

// begin admits a transaction, which end must follow.
func (g *gate) begin(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.admit(ctx)
	if err == nil {
		g.writing++
	}
	return err
}

func (g *gate) end(lsn uint64) {
	g.change(func() { g.writing, g.seen = g.writing-1, max(g.seen, lsn) })
}

// doubt holds back all calls until the matching settle.
func (g *gate) doubt()  { g.change(func() { g.doubts++ }) }
func (g *gate) settle() { g.change(func() { g.doubts-- }) }

// shut refuses all later calls. The first reason stays.
func (g *gate) shut(reason error) {
	g.change(func() {
		if g.reason == nil {
			g.reason = reason
		}
	})
}

func (g *gate) err() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reason
}

// drain reports whether every admitted transaction was settled before ctx ended.
func (g *gate) drain(ctx context.Context) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.await(ctx, func() bool { return g.writing == 0 })
}

func (g *gate) admit(ctx context.Context) error {
	if !g.await(ctx, func() bool { return g.reason != nil || g.doubts == 0 }) {
		return unavailable(ctx, "an earlier write is in doubt")
	}
	return g.reason
}

// await is called with g.mu held, and so is done.
func (g *gate) await(ctx context.Context, done func() bool) bool {
	for !done() {
		if ctx.Err() != nil {
			return false
		}
		if g.changed == nil {
			g.changed = make(chan struct{})
		}
		changed := g.changed
		g.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		g.mu.Lock()
	}
	return true
}

func (g *gate) change(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
	if g.changed != nil {
		close(g.changed)
		g.changed = nil
	}
}
