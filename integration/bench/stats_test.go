package main

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
)

func TestQuantile(t *testing.T) {
	for _, test := range []struct {
		of      samples
		q, want float64
	}{
		{samples{7}, 0.99, 7},
		{samples{9, 1, 2}, 0.5, 2},
		{samples{9, 1, 4, 2}, 0.5, 3},
		{samples{9, 1, 2}, 0, 1},
		{samples{9, 1, 2}, 1, 9},
		{samples{100, 0}, 0.99, 99},
	} {
		before := slices.Clone(test.of)
		if got := test.of.quantile(test.q); math.Abs(got-test.want) > 1e-9 {
			t.Errorf("quantile %v of %v is %v, want %v", test.q, []float64(before), got, test.want)
		}
		if !slices.Equal(test.of, before) {
			t.Errorf("%v was reordered", []float64(before))
		}
	}
}

func TestSamplesShowTheirSpread(t *testing.T) {
	s := samples{12345.6, 0.012345, 1.5}
	if got, want := s.String(), "1.50 (0.0123 to 12346)"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	got, err := json.Marshal(samples{3, 1, 2})
	if want := `{"median":2,"min":1,"max":3,"samples":[3,1,2]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestEtcdGetsItsBetterRoute(t *testing.T) {
	c := contestant{cluster: &cluster{stack: etcd{}}, runs: map[event][]measurement{
		{"w", allEndpoints}: {{rate: 1}, {rate: 100}, {rate: 2}},
		{"w", leaderOnly}:   {{rate: 3}, {rate: 4}, {rate: 5}},
	}}
	if best := c.best(workload{name: "w"}); best.route != leaderOnly || best.rate.median() != 4 {
		t.Errorf("chose %s at %s", best.route, best.rate)
	}
}

func TestOnlyAMissedTargetFailsAReport(t *testing.T) {
	var r report
	f := r.add("rate", "calls/s", samples{40, 1, 50}, samples{20, 900, 10})
	r.atLeast("ratio", f.Ratio, 2)
	r.atMost("ratio", f.Ratio, 2)
	if err := r.verdict(); err != nil {
		t.Fatal(err)
	}
	high, low := report{}, report{}
	high.atLeast("ratio", f.Ratio, 2.01)
	low.atMost("ratio", f.Ratio, 1.99)
	if high.verdict() == nil || low.verdict() == nil {
		t.Error("a missed target passed")
	}
}
