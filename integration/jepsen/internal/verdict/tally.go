package verdict

import (
	"fmt"
	"strings"
)

// Enough is the fewest successful calls of a kind that a checker should judge
// by. It is low so that a slow machine passes, and a dead cluster does not.
const Enough = 20

// maxExamples bounds the violations that a finding describes.
const maxExamples = 5

// Tally collects what a checker notices about one guarantee. The zero value is
// ready, and is not safe for concurrent use.
type Tally struct {
	violations int
	examples   []string
	doubts     []string
}

// Violate counts a violation, and keeps its description if it is among the first.
func (t *Tally) Violate(format string, args ...any) {
	if t.violations++; t.violations <= maxExamples {
		t.examples = append(t.examples, fmt.Sprintf(format, args...))
	}
}

// Doubt gives a reason why the absence of violations would prove nothing.
func (t *Tally) Doubt(reason string) { t.doubts = append(t.doubts, reason) }

// Require doubts a history that has fewer than least of what, a plural noun.
func (t *Tally) Require(what string, got, least int) {
	if got < least {
		t.Doubt(fmt.Sprintf("only %d %s, of %d needed", got, what, least))
	}
}

// Finding concludes, with a summary of what was examined. A violation stands
// whatever the doubts.
func (t *Tally) Finding(g Guarantee, checker, format string, args ...any) Finding {
	f := Finding{Guarantee: g, Checker: checker, Status: Held, Summary: fmt.Sprintf(format, args...), Examples: t.examples}
	switch {
	case t.violations > 0:
		f.Status = Violated
		f.Summary += fmt.Sprintf("; violations: %d", t.violations)
	case len(t.doubts) > 0:
		f.Status = Unproven
		f.Summary += "; " + strings.Join(t.doubts, "; ")
	}
	return f
}

// Unjudged returns the findings of a checker that could not start.
func Unjudged(checker, reason string, guarantees ...Guarantee) []Finding {
	findings := make([]Finding, len(guarantees))
	for i, g := range guarantees {
		findings[i] = Finding{Guarantee: g, Checker: checker, Status: Unproven, Summary: reason}
	}
	return findings
}
