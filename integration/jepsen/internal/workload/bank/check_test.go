package bank

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

// holding returns the balances once account 0 has paid this much to account 1.
func holding(paid int64) []int64 {
	balances := slices.Repeat([]int64{openingBalance}, accounts)
	balances[0] -= paid
	balances[1] += paid
	return balances
}

// saw returns a read that lasts 5 ns.
func saw(start time.Duration, lsn uint64, balances []int64) op {
	return op{Call: history.Call{Start: start, End: start + 5, Outcome: history.OK}, Data: visit{LSN: lsn, Balances: balances}}
}

// pay returns the transfer of the nth coin, whose receipt is named n.
func pay(start time.Duration, lsn uint64, n int64, outcome history.Outcome) op {
	o := saw(start, lsn, holding(n))
	o.Outcome = outcome
	o.Data.Transfer = &transfer{Receipt: strconv.FormatInt(n, 10), To: 1, Amount: 1, Expect: openingBalance - n + 1}
	return o
}

// last returns a final read with the receipts of the first coins, at these LSNs.
func last(lsns ...uint64) op {
	o := saw(1000, 100, holding(int64(len(lsns))))
	o.Name, o.Data.Receipts = finalRead, map[string]receipt{}
	for i, lsn := range lsns {
		o.Data.Receipts[strconv.Itoa(i+1)] = receipt{LSN: lsn, Times: 1}
	}
	return o
}

func TestCheck(t *testing.T) {
	const ok, failed, unknown = history.OK, history.Failed, history.Unknown
	twice := last(5)
	twice.Data.Receipts["1"] = receipt{LSN: 5, Times: 2}
	declined := pay(0, 4, 1, ok)
	declined.Data.Declined, declined.Data.Balances = true, holding(0)
	unguarded := pay(0, 5, 1, ok)
	unguarded.Data.Transfer.Expect = 7

	for _, tc := range []struct {
		name, violated string
		ops            []op
	}{
		{"concurrent reads on both sides", "", []op{saw(1, 5, holding(1)), pay(0, 5, 1, ok), saw(2, 4, holding(0)), last(5)}},
		{"later scan has a lower LSN", "", []op{pay(0, 5, 1, ok), saw(10, 9, holding(1)), saw(20, 5, holding(1)), last(5)}},
		{"unknown transfer lands late", "", []op{pay(0, 0, 1, unknown), saw(10, 4, holding(0)), last(5)}},
		{"unknown transfer never lands", "", []op{pay(0, 0, 1, unknown), last()}},
		{"stale read", "G2", []op{pay(0, 5, 1, ok), saw(10, 4, holding(0)), last(5)}},
		{"reads go back", "G2", []op{pay(0, 0, 1, unknown), saw(10, 5, holding(1)), saw(20, 4, holding(0)), last(5)}},
		{"read of the future", "G2", []op{saw(0, 5, holding(1)), pay(10, 0, 1, unknown), last(5)}},
		{"right total at the wrong LSN", "G2", []op{pay(0, 5, 1, ok), saw(1, 5, holding(0)), last(5)}},
		{"missing accounts", "G2", []op{saw(0, 4, nil), last()}},
		{"compare ignored", "G2", []op{unguarded, last(5)}},
		{"declined for no reason", "G2", []op{declined, last()}},
		{"receipt at another LSN", "G2", []op{pay(0, 5, 1, ok), last(6)}},
		{"lost transfer", "G1 G2", []op{pay(0, 5, 1, ok), last()}},
		{"failed transfer landed", "G4", []op{pay(0, 0, 1, failed), last(5)}},
		{"transfer ran twice", "G4", []op{pay(0, 5, 1, ok), twice}},
	} {
		t.Run(tc.name, func(t *testing.T) { verdicttest.Violated(t, check("bank", tc.ops), tc.violated) })
	}
}

func TestHoldingTakesEvidence(t *testing.T) {
	var ops []op
	var lsns []uint64
	for n := int64(1); n <= verdict.Enough; n++ {
		verdicttest.All(t, check("bank", append(ops, last(lsns...))), verdict.Unproven)
		start, lsn := time.Duration(20*n), uint64(n)
		ops, lsns = append(ops, pay(start, lsn, n, history.OK), saw(start+10, lsn, holding(n))), append(lsns, lsn)
	}
	verdicttest.All(t, check("bank", ops), verdict.Unproven)
	verdicttest.All(t, check("bank", append(ops, last(lsns...))), verdict.Held)
}
