package bank

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// event is a call that took effect, at its place in the store's order.
type event struct {
	op
	lsn   uint64
	moves bool
}

type checker struct {
	durable, serial, once verdict.Tally
}

func check(name string, ops []op) []verdict.Finding {
	final := slices.IndexFunc(ops, func(o op) bool { return o.Name == finalRead && o.Outcome == history.OK })
	if final < 0 {
		return verdict.Unjudged(name, "there was no final read", verdict.Durable, verdict.Serializable, verdict.AtMostOnce)
	}
	receipts := ops[final].Data.Receipts
	var c checker
	var events []event
	var reads, acked int
	for _, o := range ops {
		if o.Outcome == history.OK {
			c.checkTotal(o)
		}
		if lsn, moved := c.settle(o, receipts); moved {
			events = append(events, event{op: o, lsn: lsn, moves: true})
			if o.Outcome == history.OK {
				acked++
			}
		} else if o.Outcome == history.OK {
			events = append(events, event{op: o, lsn: o.Data.LSN})
			reads++
		}
	}
	slices.SortStableFunc(events, serialOrder)
	c.replay(events)
	c.checkRealTime(events)

	c.serial.Require("reads", reads, verdict.Enough)
	for _, t := range []*verdict.Tally{&c.durable, &c.serial, &c.once} {
		t.Require("acknowledged transfers", acked, verdict.Enough)
	}
	return []verdict.Finding{
		c.durable.Finding(verdict.Durable, name, "looked for the receipts of %d acknowledged transfers", acked),
		c.serial.Finding(verdict.Serializable, name, "replayed %d transfers in LSN order against %d reads and real time", len(events)-reads, reads),
		c.once.Finding(verdict.AtMostOnce, name, "matched %d receipts with the outcomes of their transfers", len(receipts)),
	}
}

// serialOrder sorts by LSN. A read sees the transfer that took its LSN.
func serialOrder(a, b event) int {
	switch {
	case a.lsn != b.lsn || a.moves == b.moves:
		return cmp.Compare(a.lsn, b.lsn)
	case a.moves:
		return -1
	default:
		return 1
	}
}

// settle reports whether o moved money, and at which LSN.
func (c *checker) settle(o op, receipts map[string]receipt) (uint64, bool) {
	if o.Data.Transfer == nil {
		return 0, false
	}
	r, found := receipts[o.Data.Transfer.Receipt]
	acked := o.Outcome == history.OK && !o.Data.Declined
	switch {
	case acked && !found:
		c.durable.Violate("%s was acknowledged with LSN %d, and its receipt is gone", o.Label(), o.Data.LSN)
		return o.Data.LSN, true
	case r.Times > 1:
		c.once.Violate("%s took effect %d times", o.Label(), r.Times)
	case found && !acked && o.Outcome != history.Unknown:
		c.once.Violate("%s took effect at LSN %d, though it was told that it wrote nothing", o.Label(), r.LSN)
	case acked && r.LSN != o.Data.LSN:
		c.serial.Violate("%s was acknowledged with LSN %d, but its receipt has %d", o.Label(), o.Data.LSN, r.LSN)
	}
	return r.LSN, found
}

// checkTotal needs no trust in LSNs.
func (c *checker) checkTotal(o op) {
	var total int64
	for _, balance := range o.Data.Balances {
		total += balance
	}
	if total != accounts*openingBalance || slices.Min(o.Data.Balances) < 0 {
		c.serial.Violate("%s saw %v, which total %d", o.Label(), o.Data.Balances, total)
	}
}

// replay stops at the first difference, as all later ones would only echo it.
func (c *checker) replay(events []event) {
	balances := slices.Repeat([]int64{openingBalance}, accounts)
	for _, e := range events {
		if t := e.Data.Transfer; t != nil {
			if e.moves != (balances[t.From] == t.Expect) {
				c.serial.Violate("%s expected %d and found %d at LSN %d, yet moved money: %t", e.Label(), t.Expect, balances[t.From], e.lsn, e.moves)
				return
			}
			if e.moves {
				balances[t.From] -= t.Amount
				balances[t.To] += t.Amount
			}
		}
		if e.Outcome == history.OK && !slices.Equal(e.Data.Balances, balances) {
			c.serial.Violate("%s saw %v at LSN %d, where the transfers make %v", e.Label(), e.Data.Balances, e.lsn, balances)
			return
		}
	}
}

// checkRealTime looks for a call that ended before one that precedes it in the
// serial order began. Reads with no transfer between them may be in any order.
func (c *checker) checkRealTime(events []event) {
	// Both are the event that began last: of all so far, and of those up to the last transfer.
	var latest, settled event
	for _, e := range events {
		if e.moves {
			settled = latest
		}
		if e.Outcome == history.OK && e.End < settled.Start {
			c.serial.Violate("%s has LSN %d, but %s began after it ended and has %d", e.Label(), e.lsn, settled.Label(), settled.lsn)
		}
		if e.Start > latest.Start {
			latest = e
		}
		if e.moves {
			settled = latest
		}
	}
}
