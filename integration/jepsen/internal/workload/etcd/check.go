package etcd

import (
	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

func check(name string, writes []write, watches []history.Op[watch]) []verdict.Finding {
	var followed, once verdict.Tally
	// landed has the revision at which each value was seen first.
	landed := map[string]int64{}
	var events, compacted int
	for _, w := range watches {
		checkOrder(&followed, w)
		checkComplete(&followed, w, writes)
		events += len(w.Data.Events)
		if w.Data.Compacted != 0 {
			compacted++
		}
		for _, e := range w.Data.Events {
			if first, ok := landed[e.Value]; !ok {
				landed[e.Value] = e.Revision
			} else if first != e.Revision && e.Value != "" { // marks have no value
				once.Violate("the one write of %s=%s landed at revisions %d and %d", e.Key, e.Value, first, e.Revision)
			}
		}
	}
	failed := 0
	for _, w := range writes {
		if w.outcome != history.Failed {
			continue
		}
		failed++
		if revision, ok := landed[w.value]; ok {
			once.Violate("%s=%s was said not to be written, and landed at revision %d", w.key, w.value, revision)
		}
	}
	followed.Require("values seen by watches", len(landed), verdict.Enough)
	once.Require("values seen by watches", len(landed), verdict.Enough)
	return []verdict.Finding{
		once.Finding(verdict.AtMostOnce, name, "looked among %d watched values for repeats, and for %d writes that were said not to have happened", len(landed), failed),
		followed.Finding(verdict.Followed, name, "compared %d events of %d watches, of which %d ended as compacted, with %d attempts to write", events, len(watches), compacted, len(writes)),
	}
}

// checkOrder requires rising revisions, since every write has one key, and that
// each event continues the last of its key. That finds a gap even where the
// writer never learnt its revision.
func checkOrder(t *verdict.Tally, w history.Op[watch]) {
	next, latest := w.Data.From, map[string]event{}
	for _, e := range w.Data.Events {
		if e.Revision < next {
			t.Violate("%s gave revision %d when it had reached %d", w.Label(), e.Revision, next)
		} else if last, ok := latest[e.Key]; ok && (e.Version != last.Version+1 || e.Previous != last.Revision) {
			t.Violate("%s gave %+v after %+v", w.Label(), e, last)
		}
		next, latest[e.Key] = e.Revision+1, e
	}
	if w.Data.Compacted != 0 && w.Data.Compacted <= w.Data.From {
		t.Violate("%s from revision %d was refused as compacted at %d", w.Label(), w.Data.From, w.Data.Compacted)
	}
}

// checkComplete requires every acknowledged write that the watch has passed.
func checkComplete(t *verdict.Tally, w history.Op[watch], writes []write) {
	var reached int64
	at := map[int64]event{}
	for _, e := range w.Data.Events {
		at[e.Revision], reached = e, max(reached, e.Revision)
	}
	for _, acked := range writes {
		if acked.outcome != history.OK || acked.revision < w.Data.From || acked.revision > reached {
			continue
		}
		if e := at[acked.revision]; e.Key != acked.key || e.Value != acked.value {
			t.Violate("%s lacks %s=%s, acknowledged at revision %d", w.Label(), acked.key, acked.value, acked.revision)
		}
	}
}
