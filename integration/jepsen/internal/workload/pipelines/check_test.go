package pipelines

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict/verdicttest"
)

func goodAccount() account {
	a := account{Name: "p", Source: records{"count": {"9", 9}}, Watched: true, Views: []view{{5, 1}, {5, 1}, {29, 9}}}
	for i := range verdict.Enough {
		a.Source[fmt.Sprint(i)] = record{"v", 1}
	}
	a.Sink = maps.Clone(a.Source)
	for _, t := range allTraps() {
		a.Strikes = append(a.Strikes, strike{trap: t, Pipeline: a.Name, Overtaken: t.Action == pause, Resumed: true})
	}
	return a
}

func TestCheck(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*account)
		want   verdict.Status
	}{
		"as it is":              {func(*account) {}, verdict.Held},
		"a mirror joins writes": {func(a *account) { a.Sink["count"] = record{"9", 4} }, verdict.Held},
		"a log drops writes":    {func(a *account) { a.Log, a.Sink["count"] = true, record{"9", 8} }, verdict.Violated},
		"lost":                  {func(a *account) { delete(a.Sink, "3") }, verdict.Violated},
		"put twice":             {func(a *account) { a.Sink["3"] = record{"v", 2} }, verdict.Violated},
		"stale":                 {func(a *account) { a.Sink["count"] = record{"8", 9} }, verdict.Violated},
		"not deleted":           {func(a *account) { a.Sink["token"] = record{"v", 1} }, verdict.Violated},
		"torn transaction":      {func(a *account) { a.Views[1].rows++ }, verdict.Violated},
		"table emptied":         {func(a *account) { a.Views[1] = view{} }, verdict.Violated},
		"table went back":       {func(a *account) { a.Views = append(a.Views, view{8, 2}) }, verdict.Violated},
		"a copy gave up":        {func(a *account) { a.Crashes = []string{"exit status 1"} }, verdict.Violated},
		"sink not read":         {func(a *account) { a.Sink = nil }, verdict.Unproven},
		"audit is blind":        {func(a *account) { a.Sink["3"] = record{"v", 0} }, verdict.Unproven},
		"no records":            {func(a *account) { a.Source, a.Sink = records{}, records{} }, verdict.Unproven},
		"table stood still":     {func(a *account) { a.Views = a.Views[:2] }, verdict.Unproven},
		"nobody deposed":        {func(a *account) { a.Strikes = a.Strikes[:1] }, verdict.Unproven},
		"never went on":         {func(a *account) { a.Strikes = []strike{{Overtaken: true}} }, verdict.Unproven},
	} {
		t.Run(name, func(t *testing.T) {
			a := goodAccount()
			c.change(&a)
			verdicttest.All(t, check("pipelines", []account{a}, ""), c.want)
		})
	}
}

func TestWhatWasMissedIsNotClaimed(t *testing.T) {
	a := goodAccount()
	a.Strikes = a.Strikes[1:]
	summary := check("pipelines", []account{a}, "a sink was left out")[0].Summary
	for _, want := range []string{"33 of 34", "no kill came after Poll;", "a pause came at every step", "a sink was left out"} {
		if !strings.Contains(summary, want) {
			t.Errorf("%q lacks %q", summary, want)
		}
	}
}

func TestTheDeckRepeatsNoTrapUntilAllAreDealt(t *testing.T) {
	d, random := deck{dealt: map[trap]int{}}, rand.New(rand.NewPCG(1, 2))
	for range allTraps() {
		d.deal(random, nil)
	}
	if len(d.dealt) != len(allTraps()) {
		t.Errorf("dealt %v", d.dealt)
	}
}
