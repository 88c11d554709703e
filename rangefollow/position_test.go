package rangefollow_test

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

type position = rangefollow.RangeStreamPosition

type caseRecord struct {
	RangeID uint64 `json:"range_id"`
	LSN     uint64 `json:"lsn"`
	Term    uint64 `json:"term"`
	Epoch   uint64 `json:"ownership_epoch"`
}

func (r caseRecord) record() kv.Record {
	return kv.Record{RangeID: r.RangeID, LSN: r.LSN, Term: r.Term, OwnershipEpoch: r.Epoch}
}

// cases reads one section of the worked cases.
func cases[Case any](t *testing.T, section string) []Case {
	t.Helper()
	text, err := os.ReadFile("testdata/position-cases.json")
	if err != nil {
		t.Fatal(err)
	}
	var sections map[string]json.RawMessage
	if err := json.Unmarshal(text, &sections); err != nil {
		t.Fatal(err)
	}
	var all []Case
	if err := json.Unmarshal(sections[section], &all); err != nil || len(all) == 0 {
		t.Fatalf("section %s has %d cases: %v", section, len(all), err)
	}
	return all
}

func TestClassify(t *testing.T) {
	for _, c := range cases[struct {
		Name, Want string
		Position   position
		Record     caseRecord
	}](t, "classify") {
		if got := c.Position.Classify(c.Record.record()).String(); got != c.Want {
			t.Errorf("%s: got %s, want %s", c.Name, got, c.Want)
		}
	}
}

func TestAdvance(t *testing.T) {
	for _, c := range cases[struct {
		Name           string
		Position, Want position
		Record         caseRecord
	}](t, "advance") {
		if c.Position.Advance(c.Record.record()); c.Position != c.Want {
			t.Errorf("%s: got %+v, want %+v", c.Name, c.Position, c.Want)
		}
	}
}

func TestPlanCatchup(t *testing.T) {
	type reject struct {
		LSN    uint64
		Reason string
	}
	type outcome struct {
		Apply    []int
		Rejected []reject
		Resume   position
		Scanned  int
	}
	for _, c := range cases[struct {
		Name     string
		Position position
		Records  []caseRecord
		Want     outcome
	}](t, "plan") {
		var records []kv.Record
		for _, r := range c.Records {
			records = append(records, r.record())
		}
		plan := rangefollow.PlanCatchup(c.Position, records)
		got := outcome{Apply: plan.Apply, Resume: plan.Resume, Scanned: plan.Scanned}
		for _, r := range plan.Rejected {
			got.Rejected = append(got.Rejected, reject{r.LSN, r.Reason.String()})
		}
		if diff := cmp.Diff(c.Want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.Name, diff)
		}
	}
}

func TestPositionJSON(t *testing.T) {
	// Without the methods of position, so that the expected values are not read
	// by the code under test.
	type plain position
	for _, c := range cases[struct {
		Name, Text string
		Want       plain
		Error      bool
	}](t, "decode") {
		got, err := rangefollow.DecodeJSON([]byte(c.Text))
		if errors.Is(err, kv.ErrInvalid) != c.Error || plain(got) != c.Want {
			t.Errorf("%s: got %+v, %v", c.Name, got, err)
		}
		if err := json.Unmarshal([]byte(c.Text), new(position)); (err != nil) != c.Error {
			t.Errorf("%s: through encoding/json: %v", c.Name, err)
		}
		if again, err := rangefollow.DecodeJSON(got.EncodeJSON()); err != nil || again != got {
			t.Errorf("%s: %s reads back as %+v, %v", c.Name, got.EncodeJSON(), again, err)
		}
		if text, err := json.Marshal(got); err != nil || string(text) != string(got.EncodeJSON()) {
			t.Errorf("%s: encoding/json writes %s, %v", c.Name, text, err)
		}
	}
}

func TestProgress(t *testing.T) {
	type outcome struct {
		ApplyLag  uint64 `json:"apply_lag"`
		StreamLag uint64 `json:"stream_lag"`
		CaughtUp  bool   `json:"caught_up"`
		Eligible  bool   `json:"failover_eligible"`
	}
	for _, c := range cases[struct {
		Name     string
		Progress rangefollow.Progress
		MaxLag   uint64 `json:"max_lag"`
		Want     outcome
	}](t, "progress") {
		p := c.Progress
		if got := (outcome{p.ApplyLag(), p.StreamLag(), p.CaughtUp(), p.FailoverEligible(c.MaxLag)}); got != c.Want {
			t.Errorf("%s: got %+v, want %+v", c.Name, got, c.Want)
		}
	}
}
