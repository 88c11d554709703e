package fsm

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// A view that was pinned at a marker is dropped unless it is claimed within
// pinLife, or when maxPins newer ones wait.
const (
	pinLife = time.Minute
	maxPins = 4
)

// markerWait is how long a member may take to reach a marker. One with a full
// disk still answers, but applies nothing.
const markerWait = 5 * time.Second

// pins is soft state. A marker that is replayed, or whose leader has gone, only
// keeps old data on disk for a while.
type pins struct {
	mu      sync.Mutex
	waiting []pin // oldest first
}

type pin struct {
	marker uint64
	view   *View
	expiry *time.Timer
}

func (p *pins) add(marker uint64, view *View) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropAllBut(maxPins - 1)
	p.waiting = append(p.waiting, pin{marker, view, time.AfterFunc(pinLife, func() {
		if view := p.claim(marker); view != nil {
			view.Close()
		}
	})})
}

func (p *pins) claim(marker uint64) *View {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.waiting, func(p pin) bool { return p.marker == marker })
	if i < 0 {
		return nil
	}
	found := p.waiting[i]
	found.expiry.Stop()
	p.waiting = slices.Delete(p.waiting, i, i+1)
	return found.view
}

func (p *pins) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dropAllBut(0)
}

// dropAllBut is called with mu held.
func (p *pins) dropAllBut(newest int) {
	for len(p.waiting) > newest {
		p.waiting[0].expiry.Stop()
		p.waiting[0].view.Close()
		p.waiting = slices.Delete(p.waiting, 0, 1)
	}
}

// Pinned returns, once, the state as it was just before the entry with a marker.
// Index is the entry that was applied last before that one. Pinned waits for the
// machine to pass it, and fails with [kv.ErrUnavailable] if that takes too long.
func (m *Machine) Pinned(ctx context.Context, marker, index uint64) (*View, error) {
	behind := fmt.Errorf("%w: the member did not apply the log up to the marker within %v", kv.ErrUnavailable, markerWait)
	ctx, cancel := context.WithTimeoutCause(ctx, markerWait, behind)
	defer cancel()
	if err := m.WaitForIndex(ctx, index+1); err != nil {
		return nil, err
	}
	if view := m.pins.claim(marker); view != nil {
		return view, nil
	}
	return nil, fmt.Errorf("%w: the member restarted or took a transfer, and so holds no view at the marker", kv.ErrUnavailable)
}
