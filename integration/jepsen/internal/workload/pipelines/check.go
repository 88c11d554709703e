package pipelines

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// record is a key's value, and how often the key was written.
type record struct {
	value  string
	writes int
}

type records map[string]record

// view is what one statement saw of a table.
type view struct{ rows, transactions int }

// account is all that was seen of one pipeline.
type account struct {
	Name string
	// Sink is nil if it could not be read.
	Source, Sink records
	// Log says that the sink keeps every write. A mirror may write a key once for
	// several changes that it commits together.
	Log bool
	// Watched says that a reader took Views of the sink, in this order.
	Watched bool
	Views   []view
	Strikes []strike
	Crashes []string
}

func check(checker string, accounts []account, leftOut string) []verdict.Finding {
	var tally verdict.Tally
	var keys, views int
	var strikes []strike
	for _, a := range accounts {
		a.checkRecords(&tally)
		a.checkViews(&tally)
		for _, crash := range a.Crashes {
			tally.Violate("a copy of %s ended by itself: %s", a.Name, crash)
		}
		if !slices.ContainsFunc(a.Strikes, func(s strike) bool { return s.Resumed }) {
			tally.Doubt(a.Name + " never went on after a kill or a pause")
		}
		keys, views, strikes = keys+len(a.Sink), views+len(a.Views), append(strikes, a.Strikes...)
	}
	tally.Require("pipelines", len(accounts), 1)
	summary := fmt.Sprintf("compared %d records and their effects in the sinks of %d pipelines, and %d views of tables; %s",
		keys, len(accounts), views, coverage(&tally, strikes, len(accounts)))
	if leftOut != "" {
		summary += "; " + leftOut
	}
	return []verdict.Finding{tally.Finding(verdict.ExactlyOnce, checker, "%s", summary)}
}

func (a account) checkRecords(tally *verdict.Tally) {
	if a.Sink == nil {
		tally.Doubt("the sink of " + a.Name + " was not read")
		return
	}
	tally.Require("records went through "+a.Name, len(a.Source), verdict.Enough)
	for _, key := range slices.Sorted(maps.Keys(a.Source)) {
		want := a.Source[key]
		switch got, ok := a.Sink[key]; {
		case !ok:
			tally.Violate("%s lacks %s", a.Name, key)
		case got.value != want.value:
			tally.Violate("%s has %q for %s, not %q", a.Name, got.value, key, want.value)
		case got.writes > want.writes, got.writes < want.writes && a.Log:
			tally.Violate("%s wrote %s %d times, and its source %d", a.Name, key, got.writes, want.writes)
		case got.writes == 0:
			tally.Doubt("the audit of " + a.Name + " missed " + key)
			return
		}
	}
	for _, key := range slices.Sorted(maps.Keys(a.Sink)) {
		if _, ok := a.Source[key]; !ok {
			tally.Violate("%s has %s, which its source has not", a.Name, key)
		}
	}
}

func (a account) checkViews(tally *verdict.Tally) {
	if !a.Watched {
		return
	}
	latest, advances := 0, 0
	for _, v := range a.Views {
		switch {
		case v.rows != rowsAfter(v.transactions):
			tally.Violate("a reader of %s saw %d rows, but %d whole transactions make %d", a.Name, v.rows, v.transactions, rowsAfter(v.transactions))
		case v.transactions < latest:
			tally.Violate("a reader of %s saw %d transactions after %d", a.Name, v.transactions, latest)
		case v.transactions > latest:
			latest = v.transactions
			advances++
		}
	}
	tally.Require("different views of "+a.Name, advances, 2)
}

// coverage says which steps were hit, and which were not.
func coverage(tally *verdict.Tally, strikes []strike, pipelines int) string {
	hit, distinct, overtaken := map[trap]bool{}, map[strike]bool{}, 0
	for _, s := range strikes {
		hit[s.trap], distinct[strike{trap: s.trap, Pipeline: s.Pipeline}] = true, true
		if s.Overtaken {
			overtaken++
		}
	}
	tally.Require("paused copies woke up deposed", overtaken, 1)
	all := allTraps()
	summary := fmt.Sprintf("%d kills and pauses hit %d of %d steps and signals (%d of %d, by pipeline), and %d paused copies woke up deposed",
		len(strikes), len(hit), len(all), len(distinct), len(all)*pipelines, overtaken)
	for _, a := range []action{kill, pause} {
		var missed []string
		for _, t := range all {
			if t.Action == a && !hit[t] {
				missed = append(missed, string(t.Step))
			}
		}
		if len(missed) == 0 {
			summary += fmt.Sprintf("; a %s came at every step", a)
		} else {
			summary += fmt.Sprintf("; no %s came %s", a, strings.Join(missed, ", "))
		}
	}
	return summary
}
