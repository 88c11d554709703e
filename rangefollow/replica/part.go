package replica

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/rangestore/rangestore/kv"
)

var errPartClosed = fmt.Errorf("the part is %w", kv.ErrClosed)

// Part is one span of a [Set]. Like a [Replica], it always equals its span as of
// one LSN, which never goes back. It is safe for concurrent use.
type Part struct {
	set  *Set
	span kv.Span
	life context.Context
	end  context.CancelCauseFunc

	// The set's mu guards these. cohort is nil while no one cohort has all of
	// span. last, if not nil, is what an earlier cohort showed, and answers
	// reads until this one can.
	cohort *cohort
	last   *edition
}

// Span returns the span that the part holds. Do not change its bytes.
func (p *Part) Span() kv.Span { return p.span }

// LSN returns the LSN that reads are answered at, or 0 while they are not.
func (p *Part) LSN() uint64 {
	latest, err := p.borrow()
	if err != nil {
		return 0
	}
	defer latest.release()
	return latest.lsn
}

// Get is [Replica.Get] for the part.
func (p *Part) Get(key []byte) (kv.Item, error) {
	view, err := p.View()
	if err != nil {
		return kv.Item{}, err
	}
	defer view.Close()
	return view.Get(key)
}

// Scan is [Replica.Scan] for the part.
func (p *Part) Scan(span kv.Span) iter.Seq2[kv.Item, error] { return scan(p.View, span) }

// View is [Replica.View] for the part.
func (p *Part) View() (*View, error) {
	latest, err := p.borrow()
	if err != nil {
		return nil, err
	}
	return &View{span: p.span, withdrawn: p.err, edition: latest}, nil
}

// Ready returns once the part can answer reads, however stale it is.
func (p *Part) Ready(ctx context.Context) error { return p.WaitFor(ctx, 1) }

// WaitFor returns once the part is at lsn or later. Pass it the LSN of a write to
// read that write. It is prompt even if lsn touched only other spans.
func (p *Part) WaitFor(ctx context.Context, lsn uint64) error {
	lsn = max(lsn, 1)
	if p.LSN() >= lsn {
		return nil
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.life, cancel)()
	for {
		p.set.mu.RLock()
		c, regrouped := p.cohort, p.set.regrouped
		p.set.mu.RUnlock()
		if p.LSN() >= lsn {
			return nil
		}
		var err error
		if c != nil {
			if err = c.show(waiting, lsn); err == nil {
				continue
			}
		}
		// A cohort that has stopped is about to be replaced, or else ends the set.
		select {
		case <-regrouped:
			if waiting.Err() == nil {
				continue
			}
		case <-waiting.Done():
		}
		if ended := p.err(); ended != nil {
			return ended
		}
		if errors.Is(err, ctx.Err()) {
			return err // which may say why the stream is broken
		}
		return ctx.Err()
	}
}

// Close stops following the span, and keeps its keys for a later [Set.Add].
// Reads, those of open views included, then fail with [kv.ErrClosed].
func (p *Part) Close() {
	p.end(errPartClosed)
	p.set.mu.Lock()
	defer p.set.mu.Unlock()
	if open, _ := p.set.parts.Get(string(p.span.Start)); open != p {
		return
	}
	p.set.parts.Delete(string(p.span.Start))
	p.set.boundsSize -= p.boundsSize()
	p.cohort = nil
	p.keep(nil)
	p.set.work.Raise()
}

func (p *Part) boundsSize() int { return len(p.span.Start) + len(p.span.End) }

func (p *Part) err() error { return context.Cause(p.life) }

// borrow returns the latest edition, which the caller must release.
func (p *Part) borrow() (*edition, error) {
	p.set.mu.RLock()
	defer p.set.mu.RUnlock()
	if err := p.err(); err != nil {
		return nil, err
	}
	if p.cohort != nil {
		if latest, err := p.cohort.shelf.borrow(); err == nil {
			return latest, nil
		}
	}
	if p.last == nil {
		return nil, ErrNotReady
	}
	p.last.users.Add(1)
	return p.last, nil
}

// moveTo changes the part's cohort, and holds an old edition for no longer than
// that is needed. It needs the set's mu.
func (p *Part) moveTo(next *cohort) {
	switch {
	case next != nil && next.shelf.lsn() != 0:
		p.keep(nil)
	case p.cohort != nil && p.cohort != next:
		if latest, err := p.cohort.shelf.borrow(); err == nil {
			p.keep(latest)
		}
	}
	p.cohort = next
}

func (p *Part) keep(last *edition) {
	if p.last != nil {
		p.last.release()
	}
	p.last = last
}
