package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestChartShowsTheLastRunOfEachScenarioWithItsLosses(t *testing.T) {
	stale, writes, reads := &report{Scenario: "writes"}, &report{Scenario: "writes"}, &report{Scenario: "reads"}
	stale.add("rate", "calls/s", samples{9}, samples{1})
	writes.add("rate", "calls/s", samples{4}, samples{1})
	writes.add("p99 <&>", "ms", samples{2}, samples{1})
	writes.add("ours alone", "ms", samples{2}, nil)
	reads.add("rate", "calls/s", samples{1}, samples{4})
	dir := t.TempDir()
	chart, first, second := filepath.Join(dir, "chart.svg"), filepath.Join(dir, "1.json"), filepath.Join(dir, "2.json")
	for file, reports := range map[string][]*report{first: {reads, stale}, second: {writes}} {
		if err := (&results{Etcd: "3", Scale: 1, Reports: reports}).write(file); err != nil {
			t.Fatal(err)
		}
	}
	if err := writeChart(chart, []string{first, second}); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(chart)
	if err != nil {
		t.Fatal(err)
	}
	var svg struct {
		Texts []string `xml:"text"`
	}
	if err := xml.Unmarshal(text, &svg); err != nil {
		t.Fatal(err)
	}
	want := []string{"writes: rate", "4.00x", "writes: p99 <&>", "0.500x", "reads: rate", "0.250x", "etcd"}
	if got := svg.Texts[2:]; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChartRefusesNothingAndFailures(t *testing.T) {
	failed := &report{Scenario: "writes", Error: "a call failed"}
	failed.add("rate", "calls/s", samples{4}, samples{1})
	for _, runs := range [][]results{nil, {{Reports: []*report{failed}}}} {
		if bars, err := barsOf(runs); err == nil {
			t.Errorf("drew %v", bars)
		}
	}
}
