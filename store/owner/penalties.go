package owner

import (
	"sync"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

const (
	// An instance declines a range that has failed on it for a time that doubles
	// between these bounds. It starts afresh after maxPenalty without a failure.
	minPenalty = time.Second
	maxPenalty = time.Minute
	// maxReasonSize bounds what a mark says of a failure.
	maxReasonSize = 256
)

// penalties keeps the Failed marks, which outlast the duties that earned them.
type penalties struct {
	marks *marks

	mu      sync.Mutex
	byStart map[string]penalty
}

type penalty struct {
	span   kv.Span
	length time.Duration
	until  time.Time
	timer  *time.Timer
}

// impose marks span as failed, and returns for how long.
func (p *penalties) impose(span kv.Span, reason error) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	length := minPenalty
	if last, ok := p.byStart[string(span.Start)]; ok {
		if last.timer.Stop(); time.Since(last.until) < maxPenalty {
			length = min(2*last.length, maxPenalty)
		}
	}
	text := reason.Error()
	p.marks.put(state.Mark{Kind: state.Failed, Span: span, Reason: text[:min(len(text), maxReasonSize)]}, state.Warm)
	p.byStart[string(span.Start)] = penalty{span, length, time.Now().Add(length), time.AfterFunc(length, func() { p.lift(span) })}
	return length
}

func (p *penalties) lift(span kv.Span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !time.Now().Before(p.byStart[string(span.Start)].until) {
		p.marks.withdraw(span, state.Failed)
	}
}

// left returns how much longer span is declined, which may be negative. Like the
// planner, it holds a failure only against exactly the same span.
func (p *penalties) left(span kv.Span) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := p.byStart[string(span.Start)]; last.span.Equal(span) {
		return time.Until(last.until)
	}
	return 0
}

func (p *penalties) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, penalty := range p.byStart {
		penalty.timer.Stop()
	}
}
