package report

import (
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// section is one guarantee with what each checker found about it.
type section struct {
	Guarantee verdict.Guarantee
	Meaning   string
	Findings  []verdict.Finding
}

// promises are always listed, so that a reader sees what was not checked.
var promises = []section{
	{Guarantee: verdict.Durable, Meaning: "An acknowledged write survives the loss of a minority, and a power cut of all."},
	{Guarantee: verdict.Serializable, Meaning: "Transactions and default reads are strictly serializable."},
	{Guarantee: verdict.Fenced, Meaning: "No write takes effect under a fence that has been replaced."},
	{Guarantee: verdict.AtMostOnce, Meaning: "A retried call takes effect at most once, and “not written” is true."},
	{Guarantee: verdict.Followed, Meaning: "A follower gets each record once and in order; a replica equals its span at one LSN."},
	{Guarantee: verdict.Identical, Meaning: "Members at one Raft index hold the same state."},
	{Guarantee: verdict.Sparse, Meaning: "Catching up costs what changed in the ranges held."},
	{Guarantee: verdict.Bounded, Meaning: "Memory is bounded; overload is refused quickly and starves no renewal."},
	{Guarantee: verdict.ExactlyOnce, Meaning: "A pipeline puts each record into its sink once, and a table shows only whole transactions."},
	{Guarantee: verdict.Progress, Meaning: "The healed cluster serves calls again."},
	{Guarantee: verdict.Sound, Meaning: "Enough calls succeeded, and the faults took hold."},
}

// sections groups findings by guarantee. One that is not among the promises
// comes last.
func sections(findings []verdict.Finding) []section {
	all := slices.Clone(promises)
	for _, f := range findings {
		i := slices.IndexFunc(all, func(s section) bool { return s.Guarantee == f.Guarantee })
		if i < 0 {
			i, all = len(all), append(all, section{Guarantee: f.Guarantee})
		}
		all[i].Findings = append(all[i].Findings, f)
	}
	return all
}

// Status is the worst that any checker found.
func (s section) Status() verdict.Status {
	if len(s.Findings) == 0 {
		return "not checked"
	}
	return worst(s.Findings)
}
