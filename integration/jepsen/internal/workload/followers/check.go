package followers

import (
	"errors"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/rangefollow"
)

// trace is all that one follower or replica showed, in order.
type trace struct {
	Name   string  `json:"name"`
	Span   span    `json:"span"`
	Events []event `json:"events,omitempty"`
	Views  []view  `json:"views,omitempty"`
	// Failure is why it could not go on.
	Failure string `json:"failure,omitempty"`
}

// event is a [rangefollow.Event], with its changes or items in key order.
type event struct {
	Kind    rangefollow.Kind `json:"kind"`
	LSN     uint64           `json:"lsn"`
	Spans   []span           `json:"spans,omitempty"`
	Entries []entry          `json:"entries,omitempty"`
}

// view is a whole span as of one LSN.
type view struct {
	LSN     uint64  `json:"lsn"`
	Entries []entry `json:"entries"`
}

// check judges traces that must all reach the LSN end.
func check(tally *verdict.Tally, name string, t truth, traces []*trace, end uint64) verdict.Finding {
	var txns, resets, views int
	for _, tr := range traces {
		if err := t.audit(tr, end); err != nil {
			tally.Violate("%s: %v", tr.Name, err)
		}
		views += len(tr.Views)
		for _, e := range tr.Events {
			if e.Kind == rangefollow.KindReset {
				resets++
			} else if e.Kind == rangefollow.KindTxn && len(e.Entries) > 0 {
				txns++
			}
		}
	}
	tally.Require("transactions delivered", txns, 1)
	tally.Require("views", views, 1)
	return tally.Finding(verdict.Followed, name, "%d commits, against which %d delivered transactions, %d images and %d views were checked",
		len(t), txns, resets, views)
}

// audit returns a trace's first fault, since the rest may only follow from it.
func (t truth) audit(tr *trace, end uint64) error {
	s := stream{truth: t, span: tr.Span}
	for i, e := range tr.Events {
		if err := s.take(e); err != nil {
			return fmt.Errorf("event %d, a %v at LSN %d: %w", i, e.Kind, e.LSN, err)
		}
	}
	var shown uint64
	for i, v := range tr.Views {
		if v.LSN < shown {
			return fmt.Errorf("view %d went back from LSN %d to %d", i, shown, v.LSN)
		}
		if err := t.compare(v.Entries, v.LSN, tr.Span); err != nil {
			return fmt.Errorf("view %d %w", i, err)
		}
		shown = v.LSN
	}
	if tr.Failure != "" {
		return errors.New(tr.Failure)
	}
	if reached := max(s.through, shown); reached < end || s.reset != nil {
		return fmt.Errorf("it ended at LSN %d, short of %d", reached, end)
	}
	return nil
}

// stream is what a consumer of events is owed next.
type stream struct {
	truth truth
	span  span
	// through is the LSN up to which it has everything but the spans of reset.
	through uint64
	// reset is the one whose mark has not come, with its images so far, and
	// before is what through was when it came.
	reset  *event
	before uint64
}

func (s *stream) take(e event) error {
	switch e.Kind {
	case rangefollow.KindTxn:
		return s.txn(e)
	case rangefollow.KindMark:
		return s.mark(e)
	case rangefollow.KindReset:
		return s.restart(e)
	case rangefollow.KindImage:
		if s.reset == nil || s.reset.LSN != e.LSN {
			return errors.New("no reset announced it")
		}
		s.reset.Entries = append(s.reset.Entries, e.Entries...)
	case rangefollow.KindAbort:
		if s.reset != nil {
			s.through, s.reset = s.before, nil
		}
	}
	return nil
}

func (s *stream) txn(e event) error {
	if e.LSN <= s.through {
		return fmt.Errorf("everything through LSN %d had been delivered", s.through)
	}
	if err := s.skipTo(e.LSN - 1); err != nil {
		return err
	}
	var want []entry // none for a split or merge
	for _, c := range s.truth.between(s.through, e.LSN) {
		want = s.owed(c)
	}
	s.through = e.LSN
	return differ(e.Entries, want)
}

func (s *stream) mark(e event) error {
	if err := s.skipTo(e.LSN); err != nil || s.reset == nil {
		return err
	}
	reset := s.reset
	if s.reset = nil; e.LSN < reset.LSN {
		return fmt.Errorf("it ends an image of LSN %d", reset.LSN)
	}
	if err := s.truth.compare(reset.Entries, reset.LSN, reset.Spans...); err != nil {
		return fmt.Errorf("the image %w", err)
	}
	return nil
}

func (s *stream) restart(e event) error {
	switch {
	case s.reset != nil && !slices.Equal(e.Spans, []span{s.span}):
		return fmt.Errorf("it follows a broken image, and covers only %v", e.Spans)
	case s.reset != nil:
		s.through = 0 // the consumer held nothing
	case e.LSN < s.through:
		return fmt.Errorf("it goes back from LSN %d", s.through)
	}
	s.reset, s.before = &e, s.through
	return nil
}

// skipTo moves on to lsn, if nothing was owed on the way.
func (s *stream) skipTo(lsn uint64) error {
	if lsn < s.through {
		return fmt.Errorf("it goes back from LSN %d", s.through)
	}
	for _, c := range s.truth.between(s.through, lsn) {
		if missed := s.owed(c); len(missed) > 0 {
			return fmt.Errorf("the transaction at LSN %d was never delivered: %+v", c.lsn, missed)
		}
	}
	s.through = lsn
	return nil
}

// owed returns the changes of c that lie in the span, and that no image stands for.
func (s *stream) owed(c commit) []entry {
	return keep(c.changes, func(key string) bool {
		imaged := s.reset != nil && c.lsn <= s.reset.LSN && within(s.reset.Spans, key)
		return s.span.contains(key) && !imaged
	})
}
