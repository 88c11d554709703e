package owners

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

func check(name string, grants []history.Op[grant], writes []history.Op[write], final outcome) verdict.Finding {
	if final.Receipts == nil {
		return verdict.Unjudged(name, "there was no final read", verdict.Fenced)[0]
	}
	var (
		tally   verdict.Tally
		granted [spans][]history.Op[grant]
		landed  [spans][]write

		leases, increments, refused int
	)
	for _, op := range grants {
		if op.Outcome == history.OK {
			granted[op.Data.Span] = append(granted[op.Data.Span], op)
			leases++
		}
	}
	for _, op := range writes {
		w := op.Data
		lsn, took := final.Receipts[w.ID]
		switch {
		case op.Outcome == history.OK && lsn != w.LSN:
			tally.Violate("write %d was acknowledged at LSN %d, and its receipt is of LSN %d", w.ID, w.LSN, lsn)
		case op.Outcome == history.Failed && took:
			tally.Violate("write %d failed (%s), and took effect at LSN %d", w.ID, op.Error, lsn)
		}
		if w.LSN = lsn; took {
			landed[w.Span] = append(landed[w.Span], w)
			increments++
		} else if w.Refused && w.Stale != "" && w.Epoch != 0 {
			refused++
		}
	}
	for span := range spans {
		slices.SortFunc(landed[span], func(a, b write) int { return cmp.Compare(a.LSN, b.LSN) })
		checkFences(&tally, risingEpochs(&tally, granted[span]), landed[span])
		checkCounter(&tally, span, landed[span], final.Counters[span])
	}
	tally.Require("increments", increments, 1)
	tally.Require("refusals of a stale fence", refused, 1)
	return tally.Finding(verdict.Fenced, name, "%d increments under %d leases, and %d writes under a stale fence refused",
		increments, leases, refused)
}

// risingEpochs returns the epochs of one span's grants in order, and checks that
// real time agrees with that order.
func risingEpochs(tally *verdict.Tally, grants []history.Op[grant]) []uint64 {
	slices.SortFunc(grants, func(a, b history.Op[grant]) int { return cmp.Compare(a.Data.Epoch, b.Data.Epoch) })
	var (
		epochs []uint64
		latest history.Op[grant] // of the lower epochs, the one asked for last
	)
	for i, g := range grants {
		if i > 0 && epochs[i-1] == g.Data.Epoch {
			tally.Violate("span %d: epoch %d was granted twice", g.Data.Span, g.Data.Epoch)
		} else if g.End < latest.Start {
			tally.Violate("span %d: epoch %d was granted after epoch %d", g.Data.Span, latest.Data.Epoch, g.Data.Epoch)
		}
		if g.Start > latest.Start {
			latest = g
		}
		epochs = append(epochs, g.Data.Epoch)
	}
	return epochs
}

// checkFences relies on an epoch being the LSN at which it began.
func checkFences(tally *verdict.Tally, epochs []uint64, landed []write) {
	for _, w := range landed {
		next, _ := slices.BinarySearch(epochs, w.Epoch+1)
		switch {
		case w.Stale != "":
			tally.Violate("span %d: write %d under epoch %d (%s) took effect at LSN %d", w.Span, w.ID, w.Epoch, w.Stale, w.LSN)
		case next < len(epochs) && epochs[next] <= w.LSN:
			tally.Violate("span %d: write %d under epoch %d took effect at LSN %d, after epoch %d began",
				w.Span, w.ID, w.Epoch, w.LSN, epochs[next])
		}
	}
}

func checkCounter(tally *verdict.Tally, span int, landed []write, final int) {
	value := 0
	for _, w := range landed {
		if w.Value != value+1 {
			tally.Violate("span %d: an update was lost: write %d put %d over %d at LSN %d", span, w.ID, w.Value, value, w.LSN)
		}
		value = w.Value
	}
	if final != value {
		tally.Violate("span %d: the counter ends at %d, and its last write put %d", span, final, value)
	}
}
