package followers

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// span is the keys in [From, To). Keys are written without the workload's prefix.
type span struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (s span) contains(key string) bool { return s.From <= key && key < s.To }

// entry is a key as written at an LSN. One without a value was deleted there.
type entry struct {
	Key   string `json:"key"`
	Value string `json:"value,omitempty"`
	LSN   uint64 `json:"lsn"`
}

func byKey(a, b entry) int { return cmp.Compare(a.Key, b.Key) }

// write is one transaction. It clears a span, then deletes some keys, and then
// puts its id under others.
type write struct {
	ID      uint64   `json:"id"`
	Clear   span     `json:"clear,omitzero"`
	Deletes []string `json:"deletes,omitempty"`
	Puts    []string `json:"puts,omitempty"`
	LSN     uint64   `json:"lsn,omitempty"`
}

func (w write) value() string { return strconv.FormatUint(w.ID, 10) }

// commit is what one transaction changed, and all that it left, in key order.
type commit struct {
	lsn            uint64
	changes, state []entry
}

// truth is the commits in LSN order. It comes from the writers' own records and
// their receipts, and owes nothing to any follower.
type truth []commit

// establish replays the writes that left a receipt, given each receipt's LSN.
func establish(tally *verdict.Tally, ops []history.Op[write], receipts map[uint64]uint64) truth {
	var writes []write
	for _, op := range ops {
		w := op.Data
		lsn, took := receipts[w.ID]
		if op.Outcome == history.OK && lsn != w.LSN || op.Outcome == history.Failed && took {
			tally.Violate("write %d ended as %s at LSN %d, and its receipt is of LSN %d", w.ID, op.Outcome, w.LSN, lsn)
		}
		if w.LSN = lsn; took {
			writes = append(writes, w)
		}
	}
	slices.SortFunc(writes, func(a, b write) int { return cmp.Compare(a.LSN, b.LSN) })

	t := make(truth, len(writes))
	state := map[string]entry{}
	for i, w := range writes {
		changes := map[string]entry{}
		for key := range state {
			if w.Clear.contains(key) || slices.Contains(w.Deletes, key) {
				changes[key] = entry{Key: key, LSN: w.LSN}
				delete(state, key)
			}
		}
		for _, key := range w.Puts {
			state[key] = entry{key, w.value(), w.LSN}
			changes[key] = state[key]
		}
		t[i] = commit{w.LSN, slices.SortedFunc(maps.Values(changes), byKey), slices.SortedFunc(maps.Values(state), byKey)}
	}
	return t
}

// upTo counts the commits at or below lsn.
func (t truth) upTo(lsn uint64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].lsn > lsn })
}

// between returns the commits in (after, through].
func (t truth) between(after, through uint64) truth { return t[t.upTo(after):t.upTo(through)] }

// compare fails unless got is the keys of spans as of lsn.
func (t truth) compare(got []entry, lsn uint64, spans ...span) error {
	var want []entry
	if n := t.upTo(lsn); n > 0 {
		want = keep(t[n-1].state, func(key string) bool { return within(spans, key) })
	}
	if err := differ(got, want); err != nil {
		return fmt.Errorf("at LSN %d %w", lsn, err)
	}
	return nil
}

// differ names the first difference.
func differ(got, want []entry) error {
	for i := range max(len(got), len(want)) {
		switch {
		case i == len(got):
			return fmt.Errorf("lacks %+v", want[i])
		case i == len(want):
			return fmt.Errorf("has %+v in excess", got[i])
		case got[i] != want[i]:
			return fmt.Errorf("has %+v in place of %+v", got[i], want[i])
		}
	}
	return nil
}

func within(spans []span, key string) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return s.contains(key) })
}

func keep(entries []entry, wanted func(key string) bool) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !wanted(e.Key) })
}
