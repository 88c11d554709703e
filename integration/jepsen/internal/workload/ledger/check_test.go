package ledger

import (
	"fmt"
	"maps"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

type story struct {
	attempts []history.Op[transfer]
	audits   []history.Op[audit]
	end      *ending
}

// goodStory has the mint pay 5 to a, just often enough, and refuses b a transfer.
func goodStory() *story {
	s := &story{end: &ending{
		books:  books{balances: map[string]int64{}, sent: map[string]bool{"no": true}, received: map[string]bool{}},
		served: map[string]int64{},
	}}
	for i := range verdict.Enough {
		t := payment(fmt.Sprint("t", i))
		s.attempt(history.Unknown, t)
		s.attempt(history.OK, t)
		s.end.sent[t.ID], s.end.received[t.ID] = true, true
		s.shift(-5, 5)
	}
	s.attempt(history.OK, transfer{ID: "no", From: "b", To: "a", Amount: 5, Refused: "no funds"})
	for range minAudits {
		s.audit(s.end.books)
	}
	return s
}

func payment(id string) transfer { return transfer{ID: id, From: mint, To: "a", Amount: 5} }

func (s *story) attempt(outcome history.Outcome, t transfer) {
	s.attempts = append(s.attempts, history.Op[transfer]{Call: history.Call{Name: underLoad, Outcome: outcome}, Data: t})
}

func (s *story) audit(b books) {
	s.audits = append(s.audits, history.Op[audit]{Call: history.Call{Outcome: history.OK}, Data: b.audit()})
}

func (s *story) shift(ofMint, ofA int64) {
	s.end.balances[mint] += ofMint
	s.end.balances["a"] += ofA
	maps.Copy(s.end.served, s.end.balances)
}

func (s *story) check() []verdict.Finding { return check("ledger", s.attempts, s.audits, s.end) }

func TestViolations(t *testing.T) {
	onItsWay := map[string]int64{"t0": 5}
	for _, tc := range []struct {
		name, violated string
		change         func(*story)
	}{
		{"a retry", "", func(s *story) { s.attempt(history.OK, payment("t0")) }},
		{"money on its way", "", func(s *story) { s.audit(books{balances: map[string]int64{mint: -5}, outbox: onItsWay}) }},
		{"paid in and still in the outbox", "", func(s *story) {
			s.audit(books{balances: map[string]int64{mint: -5, "a": 5}, outbox: onItsWay, received: map[string]bool{"t0": true}})
		}},
		{"lost whole", "G1 G4", func(s *story) { s.attempt(history.OK, payment("lost")) }},
		{"never paid in", "G1 G2 G4", func(s *story) { s.end.received["t0"] = false; s.shift(0, -5) }},
		{"made twice", "G4", func(s *story) { s.shift(-5, 5) }},
		{"paid in twice", "G2 G4", func(s *story) { s.shift(0, 5) }},
		{"refused and paid", "G4", func(s *story) { s.end.received["no"] = true }},
		{"refused and then accepted", "G4", func(s *story) { s.attempt(history.OK, transfer{ID: "no", From: "b", To: "a", Amount: 5}) }},
		{"a retry taken for another transfer", "G4", func(s *story) { s.attempt(history.Failed, payment("t0")) }},
		{"an owner's copy is wrong", "G4", func(s *story) { s.end.served["a"]-- }},
		{"an account from nowhere", "G4", func(s *story) { s.end.balances["c"], s.end.balances[mint] = 1, s.end.balances[mint]-1 }},
		{"money missing for a while", "G2", func(s *story) { s.audit(books{balances: map[string]int64{mint: -5}}) }},
		{"overdrawn for a while", "G2", func(s *story) { s.audit(books{balances: map[string]int64{"a": 5, "b": -5}}) }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			s := goodStory()
			tc.change(s)
			verdicttest.Violated(t, s.check(), tc.violated)
		})
	}
}

func TestHoldingTakesProgress(t *testing.T) {
	verdicttest.All(t, goodStory().check(), verdict.Held)
	for name, change := range map[string]func(*story){
		"no ending":            func(s *story) { s.end = nil },
		"an unanswered one":    func(s *story) { s.attempt(history.Unknown, payment("open")) },
		"an undelivered one":   func(s *story) { s.end.outbox = map[string]int64{"t0": 5} },
		"answered only at end": func(s *story) { s.attempts[1].Name = atRest },
	} {
		t.Run(name, func(t *testing.T) {
			s := goodStory()
			change(s)
			verdicttest.All(t, s.check(), verdict.Unproven)
		})
	}
}
