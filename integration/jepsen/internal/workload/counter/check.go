package counter

import (
	"maps"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// check compares the adds with the final read, which is nil if there was none.
func check(name string, adds []history.Op[add], final totals) []verdict.Finding {
	if final == nil {
		return verdict.Unjudged(name, "there was no final read", verdict.Durable, verdict.AtMostOnce)
	}
	type answer struct {
		shared string
		sum    int64
	}
	var durable, once verdict.Tally
	outcomes := map[history.Outcome]int{}
	answered := map[answer]string{}
	applied := totals{}
	for _, o := range adds {
		a, times := o.Data, final[o.Data.Own]
		outcomes[o.Outcome]++
		applied[a.Shared] += times
		switch {
		case times > 1:
			once.Violate("the add of %s at %v (%s) took effect %d times", a.Own, o.Start, o.Outcome, times)
		case times == 1 && o.Outcome == history.Failed:
			once.Violate("the add of %s at %v took effect, though it failed with %q", a.Own, o.Start, o.Error)
		}
		if o.Outcome != history.OK {
			continue
		}
		switch earlier, taken := answered[answer{a.Shared, a.Sum}]; {
		case times < 1:
			durable.Violate("the add of %s was acknowledged at %v, and is gone", a.Own, o.End)
		case taken:
			durable.Violate("the adds of %s and %s both brought %s to %d", earlier, a.Own, a.Shared, a.Sum)
		case a.Sum < 1 || a.Sum > final[a.Shared]:
			durable.Violate("the add of %s brought %s to %d, but it ends at %d", a.Own, a.Shared, a.Sum, final[a.Shared])
		}
		answered[answer{a.Shared, a.Sum}] = a.Own
	}
	for _, key := range slices.Sorted(maps.Keys(applied)) {
		const mismatch = "%s ends at %d after %d adds"
		switch {
		case final[key] > applied[key]:
			once.Violate(mismatch, key, final[key], applied[key])
		case final[key] < applied[key]:
			durable.Violate(mismatch, key, final[key], applied[key])
		}
	}

	acked := outcomes[history.OK]
	durable.Require("acknowledged adds", acked, verdict.Enough)
	once.Require("acknowledged adds", acked, verdict.Enough)
	return []verdict.Finding{
		durable.Finding(verdict.Durable, name, "looked for %d acknowledged adds in the final read", acked),
		once.Finding(verdict.AtMostOnce, name, "counted the effects of %d acknowledged, %d unknown and %d failed adds", acked, outcomes[history.Unknown], outcomes[history.Failed]),
	}
}
