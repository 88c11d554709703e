package ledger

import (
	"maps"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// minAudits is how many audits a run must have made under load.
const minAudits = 2

// ending is the state once every transfer has been answered and delivered.
type ending struct {
	books
	// served has the balances that the owners gave from their own copies.
	served map[string]int64
}

// unanswered returns each transfer of which no attempt was answered.
func unanswered(attempts []history.Op[transfer]) (open []transfer) {
	seen := map[string]bool{}
	for _, o := range attempts {
		seen[o.Data.ID] = seen[o.Data.ID] || o.Outcome == history.OK
	}
	for _, o := range attempts {
		if !seen[o.Data.ID] {
			open, seen[o.Data.ID] = append(open, o.Data), true
		}
	}
	return open
}

// check judges a run. Its ending is nil if the ledger never came to rest.
func check(name string, attempts []history.Op[transfer], audits []history.Op[audit], end *ending) []verdict.Finding {
	var durable, conserved, once verdict.Tally
	audited := 0
	for _, o := range audits {
		if o.Outcome == history.OK {
			audited++
			o.Data.judge(&conserved, o.Label())
		}
	}

	answers, loaded := map[string]transfer{}, 0
	for _, o := range attempts {
		t := o.Data
		switch first, repeated := answers[t.ID]; {
		case o.Outcome == history.Failed:
			once.Violate("%s, a valid request for %s, got %s", o.Label(), t.ID, o.Error)
		case o.Outcome == history.Unknown:
		case !repeated:
			if answers[t.ID] = t; o.Name == underLoad && t.Refused == "" {
				loaded++
			}
		case first != t:
			once.Violate("%s was answered %+v, and then %+v", t.ID, first, t)
		}
	}

	settled := end != nil && len(unanswered(attempts)) == 0 && len(end.outbox) == 0
	if settled {
		end.audit().judge(&conserved, "the final read")
		end.judge(answers, &durable, &once)
	}
	conserved.Require("audits", audited, minAudits)
	for _, tally := range []*verdict.Tally{&durable, &conserved, &once} {
		tally.Require("transfers made under load", loaded, verdict.Enough)
		if !settled {
			tally.Doubt("not every transfer was answered and delivered in the end")
		}
	}
	return []verdict.Finding{
		durable.Finding(verdict.Durable, name, "looked for %d answered transfers in the books, %d of them made under load", len(answers), loaded),
		conserved.Finding(verdict.Serializable, name, "added up the money in %d audits and at the end", audited),
		once.Finding(verdict.AtMostOnce, name, "compared each balance with the answers to %d attempts at %d transfers", len(attempts), len(answers)),
	}
}

func (a audit) judge(conserved *verdict.Tally, when string) {
	if a.Total != 0 {
		conserved.Violate("%s: the money adds up to %d, not 0", when, a.Total)
	}
	if a.Overdrawn != "" {
		conserved.Violate("%s: %s is overdrawn", when, a.Overdrawn)
	}
}

func (e *ending) judge(answers map[string]transfer, durable, once *verdict.Tally) {
	due := map[string]int64{}
	for account := range e.balances {
		due[account] = 0
	}
	for _, id := range slices.Sorted(maps.Keys(answers)) {
		t := answers[id]
		if t.Refused != "" {
			if e.received[id] {
				once.Violate("%s was refused, and %s was paid", id, t.To)
			}
			continue
		}
		due[t.From] -= t.Amount
		due[t.To] += t.Amount
		if !e.sent[id] || !e.received[id] {
			durable.Violate("%s was acknowledged, but the books have sent: %t, received: %t", id, e.sent[id], e.received[id])
		}
	}
	for _, account := range slices.Sorted(maps.Keys(due)) {
		if e.balances[account] != due[account] || e.served[account] != due[account] {
			once.Violate("the transfers of %s come to %d; the store has %d, and its owner says %d", account, due[account], e.balances[account], e.served[account])
		}
	}
}
