package register

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

// searchTime bounds the search of one key.
const searchTime = 30 * time.Second

func check(ctx context.Context, env *workload.Env, ops []op) []verdict.Finding {
	byKey := map[string][]op{}
	var reads, writes, unknown int
	for _, o := range ops {
		byKey[o.Data.Key] = append(byKey[o.Data.Key], o)
		switch {
		case o.Outcome == history.Unknown:
			unknown++
		case o.Outcome == history.OK && wrote(o):
			writes++
		case o.Outcome == history.OK:
			reads++
		}
	}

	var linear, durable verdict.Tally
	linear.Require("reads", reads, verdict.Enough)
	linear.Require("acknowledged writes", writes, verdict.Enough)
	durable.Require("acknowledged writes", writes, verdict.Enough)
	var picture string
	var undecided int
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		calls := byKey[key]
		checkFinal(&durable, key, calls)
		switch result, info := search(ctx, calls); result {
		case porcupine.Unknown:
			undecided++
		case porcupine.Illegal:
			linear.Violate("no order explains the %d calls on %s from %v to %v", len(calls), key, calls[0].Start, calls[len(calls)-1].End)
			if picture == "" {
				picture = draw(env, info)
			}
		}
	}
	linear.Require("keys decided in time", len(byKey)-undecided, len(byKey))

	finding := linear.Finding(verdict.Serializable, env.Name, "Porcupine searched %d reads, %d writes and %d unknown outcomes on %d keys", reads, writes, unknown, len(byKey))
	finding.Picture = picture
	return []verdict.Finding{
		durable.Finding(verdict.Durable, env.Name, "compared the final values of %d keys with %d acknowledged writes", len(byKey), writes),
		finding,
	}
}

func search(ctx context.Context, calls []op) (porcupine.CheckResult, porcupine.LinearizationInfo) {
	limit := searchTime
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline))
	}
	if ctx.Err() != nil || limit <= 0 {
		return porcupine.Unknown, porcupine.LinearizationInfo{}
	}
	return porcupine.CheckOperationsVerbose(model, operations(calls), limit)
}

// draw returns the path of the picture within the run's directory, or "".
func draw(env *workload.Env, info porcupine.LinearizationInfo) string {
	path := env.Name + "/porcupine.html"
	if err := porcupine.VisualizePath(model, info, filepath.Join(env.RunDir, path)); err != nil {
		env.Log.Error("cannot draw the violation", "error", err)
		return ""
	}
	return path
}

// checkFinal looks for an acknowledged write that began when the key's final
// value had already been there.
func checkFinal(t *verdict.Tally, key string, calls []op) {
	answered := slices.DeleteFunc(slices.Clone(calls), func(o op) bool { return o.Outcome != history.OK })
	i := slices.IndexFunc(answered, func(o op) bool { return o.Name == finalRead })
	if i < 0 {
		t.Doubt(key + " has no final read")
		return
	}
	final, since := answered[i].Data.Seen, answered[i].End
	if final == "" {
		since = -1
	}
	for _, o := range answered {
		if left(o) == final {
			since = min(since, o.End)
		}
	}
	for _, o := range answered {
		if wrote(o) && o.Start > since {
			t.Violate("%s ends as %s, which is older than the %s at %v", key, show(final), describe(o), o.Start)
			return
		}
	}
}
