package fsm

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
)

func TestLagIsTheAgeOfTheOldestRecordThatACopyLacks(t *testing.T) {
	m := newMember(t)
	start := m.must(splitReq("b", "c")).Lsn
	for _, key := range []string{"a", "b", "a"} { // 3, 2 and 1 s ago
		m.must(txnReq(putOp(key, nil)))
		m.now = m.now.Add(time.Second)
	}
	hold := reserved.Hold{Start: []byte("b"), End: []byte("c"), StoreID: "test", LSN: start}
	holds := txnReq(putOp(string(reserved.HoldsKey("p")), reserved.EncodeHolds([]reserved.Hold{hold})))
	holds.Reserved = true
	m.must(holds)
	v := m.View()
	defer v.Close()

	of := func(prefix string, lsn uint64) Copy { return Copy{spanset.Set{kv.Prefix(prefix)}, lsn} }
	for name, c := range map[string]struct {
		copies []Copy
		want   time.Duration
	}{
		"none":                          {nil, 0},
		"current, quiet and not filled": {[]Copy{of("a", start+3), of("c", start), of("a", 0)}, 0},
		"the worst":                     {[]Copy{of("a", start+1), of("a", start)}, 3 * time.Second},
		"the worst is not the lowest":   {[]Copy{of("c", start), of("a", start+1), of("b", start+1)}, 2 * time.Second},
	} {
		if got, err := v.Lag(c.copies, m.now); got != c.want || err != nil {
			t.Errorf("%s: the lag is %v, %v; want %v", name, got, err, c.want)
		}
	}
	if got, err := v.PipelineLag(m.now); got != 2*time.Second || err != nil {
		t.Errorf("the pipelines' lag is %v, %v; want 2s", got, err)
	}
}
