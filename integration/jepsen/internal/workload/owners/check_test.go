package owners

import (
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

type story struct {
	grants []history.Op[grant]
	writes []history.Op[write]
	final  outcome
}

// goodStory has an owner of epoch 10 whose third write comes after epoch 20 began.
func goodStory() story {
	granted := func(at time.Duration, epoch uint64) history.Op[grant] {
		return history.Op[grant]{Call: history.Call{Start: at, End: at + 1, Outcome: history.OK}, Data: grant{Epoch: epoch}}
	}
	wrote := func(o history.Outcome, w write) history.Op[write] {
		return history.Op[write]{Call: history.Call{Outcome: o}, Data: w}
	}
	return story{
		grants: []history.Op[grant]{granted(1, 10), granted(5, 20)},
		writes: []history.Op[write]{
			wrote(history.OK, write{ID: 1, Epoch: 10, Value: 1, LSN: 11}),
			wrote(history.Unknown, write{ID: 2, Epoch: 10, Value: 2}),
			wrote(history.Failed, write{ID: 3, Epoch: 10, Value: 3, Stale: "revoked", Refused: true}),
			wrote(history.OK, write{ID: 4, Epoch: 20, Value: 3, LSN: 22}),
			wrote(history.Unknown, write{ID: 5, Epoch: 20, Value: 4}),
		},
		final: outcome{Counters: [spans]int{3}, Receipts: map[uint64]uint64{1: 11, 2: 12, 4: 22}},
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct {
		change func(*story)
		status verdict.Status
		says   string
	}{
		{func(*story) {}, verdict.Held, "3 increments"},
		{func(s *story) { s.final.Receipts[5], s.final.Counters[0] = 23, 4 }, verdict.Held, "4 increments"},
		{func(s *story) { s.grants[1].Start, s.grants[0].End = 0, 9 }, verdict.Held, "2 leases"},
		{func(s *story) { s.writes[2].Data.Refused = false }, verdict.Unproven, "refusals"},
		{func(s *story) { s.final = outcome{} }, verdict.Unproven, "no final read"},
		{func(s *story) { s.final.Receipts[2] = 21 }, verdict.Violated, "after epoch 20 began"},
		{func(s *story) { s.writes[1].Data.Stale = "expired" }, verdict.Violated, "(expired) took effect"},
		{func(s *story) { s.final.Receipts[3] = 13 }, verdict.Violated, "write 3 failed"},
		{func(s *story) { delete(s.final.Receipts, 1) }, verdict.Violated, "acknowledged at LSN 11"},
		{func(s *story) { s.writes[3].Data.Value, s.final.Counters[0] = 2, 2 }, verdict.Violated, "update was lost"},
		{func(s *story) { s.final.Counters[0] = 2 }, verdict.Violated, "ends at 2"},
		{func(s *story) { s.grants[0].Start, s.grants[0].End = 8, 9 }, verdict.Violated, "10 was granted after epoch 20"},
		{func(s *story) { s.grants = append(s.grants, s.grants[1]) }, verdict.Violated, "granted twice"},
	} {
		s := goodStory()
		c.change(&s)
		f := check("owners", s.grants, s.writes, s.final)
		if f.Status != c.status || !strings.Contains(f.Summary+strings.Join(f.Examples, "\n"), c.says) {
			t.Errorf("want %s with %q, got %+v", c.status, c.says, f)
		}
	}
}
