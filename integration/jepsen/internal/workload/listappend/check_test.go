package listappend

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

const ok, failed, unknown = history.OK, history.Failed, history.Unknown

// at returns a transaction that lasts 5 µs. In its script, "x=ab" reads the
// list [a b] from x, and "x=ab+c" also appends c.
func at(start time.Duration, outcome history.Outcome, script string) op {
	t := txn{Reads: map[string][]string{}, Appends: map[string]string{}}
	for step := range strings.FieldsSeq(script) {
		key, rest, _ := strings.Cut(step, "=")
		list, element, appends := strings.Cut(rest, "+")
		if t.Reads[key] = strings.Split(list, ""); appends {
			t.Appends[key] = element
		}
	}
	return op{Call: history.Call{Name: "txn", Start: start * time.Microsecond, End: (start + 5) * time.Microsecond, Outcome: outcome}, Data: t}
}

func last(script string) op {
	o := at(1000, ok, script)
	o.Name = finalRead
	return o
}

func declined(o op) op {
	o.Data.Declined = true
	return o
}

func TestCheck(t *testing.T) {
	for _, tc := range []struct {
		name, violated string
		ops            []op
	}{
		{"serial", "", []op{at(0, ok, "x=+a y="), at(10, ok, "x=a+b y=+c"), last("x=ab y=c")}},
		{"concurrent read misses an append", "", []op{at(0, ok, "x=+a"), at(5, ok, "x="), last("x=a")}},
		{"unknown append lands late", "", []op{at(0, unknown, "x=+a"), at(10, ok, "x="), last("x=a")}},
		{"unknown append loses", "", []op{at(0, unknown, "x=+a"), at(10, ok, "x=+b"), last("x=b")}},
		{"declined append", "", []op{at(0, ok, "x=+a"), declined(at(1, ok, "x=a+b")), last("x=a")}},
		{"stale read", "G2", []op{at(0, ok, "x=+a"), at(10, ok, "x="), last("x=a")}},
		{"read of the future", "G2", []op{at(0, ok, "x=a"), at(10, unknown, "x=+a"), last("x=a")}},
		{"write skew", "G2", []op{at(0, ok, "x=+a y="), at(0, ok, "x= y=+b"), last("x=a y=b")}},
		{"circular flow", "G2", []op{at(0, ok, "x=+a y=b"), at(0, ok, "x=a y=+b"), last("x=a y=b")}},
		{"half a transaction", "G2", []op{at(0, unknown, "x=+a y=+b"), at(1, ok, "x=a y="), last("x=a y=b")}},
		{"long fork", "G2", []op{at(0, ok, "x=+a"), at(0, ok, "y=+b"), at(0, ok, "x=a y="), at(0, ok, "x= y=b"), last("x=a y=b")}},
		{"incompatible orders", "G2", []op{at(0, ok, "x=+a"), at(0, ok, "x=a+b"), at(0, ok, "x=ba"), last("x=ab")}},
		{"element from nowhere", "G2", []op{last("x=a")}},
		{"lost update", "G1 G2", []op{at(0, ok, "x=+a"), at(0, ok, "x=+b"), last("x=b")}},
		{"lost list", "G1", []op{at(0, ok, "x=+a"), last("")}},
		{"failed append is seen", "G4", []op{at(0, failed, "x=+a"), last("x=a")}},
		{"declined append is seen", "G4", []op{declined(at(0, ok, "x=+a")), last("x=a")}},
		{"duplicate", "G4", []op{at(0, ok, "x=+a"), last("x=aa")}},
	} {
		t.Run(tc.name, func(t *testing.T) { verdicttest.Violated(t, check("append", tc.ops), tc.violated) })
	}
}

func TestLongHistory(t *testing.T) {
	var ops []op
	var all string
	for i := range verdict.Enough {
		verdicttest.All(t, check("append", append(ops, last(all))), verdict.Unproven)
		key := strconv.Itoa(i)
		ops = append(ops, at(time.Duration(10*i), ok, key+"=+a"+all))
		all += " " + key + "=a"
	}
	ops = append(ops, last(all))
	verdicttest.All(t, check("append", ops), verdict.Held)

	const want = "a cycle: process 0's txn at 0s ended before process 0's txn at 900µs began; " +
		"process 0's txn at 900µs read 0 before process 0's txn at 0s added to it"
	if got := check("append", append(ops, at(900, ok, "0=")))[1].Examples; len(got) != 1 || got[0] != want {
		t.Errorf("a stale read is explained as %q, want %q", got, want)
	}
}
