// Package report presents a run: as JSON for programs, as one HTML page that
// needs nothing else, and as a few lines for the terminal.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// The files that [Write] adds to a run's directory.
const (
	ResultFile = "result.json"
	PageFile   = "report.html"
)

// Run is what was done with one seed, and what came of it.
type Run struct {
	// Command repeats the run.
	Command  string        `json:"command"`
	Seed     uint64        `json:"seed"`
	Nodes    int           `json:"nodes"`
	Duration time.Duration `json:"duration_ns"`
	// Workloads and Faults name those that ran.
	Workloads []string `json:"workloads"`
	Faults    []string `json:"faults"`
	// LeftOut names each fault that was asked for and could not be made, and why.
	LeftOut  []string          `json:"left_out,omitempty"`
	Findings []verdict.Finding `json:"findings"`
	// Calls stay out of the result, since the history has them.
	Calls  []history.Call  `json:"-"`
	Events []history.Fault `json:"events"`
}

// Passed reports whether something was checked, and all of it held.
func (r Run) Passed() bool { return worst(r.Findings) == verdict.Held }

// worst returns the status of several findings taken together. No findings
// prove nothing.
func worst(findings []verdict.Finding) verdict.Status {
	switch {
	case slices.ContainsFunc(findings, func(f verdict.Finding) bool { return f.Status == verdict.Violated }):
		return verdict.Violated
	case len(findings) == 0, slices.ContainsFunc(findings, func(f verdict.Finding) bool { return f.Status != verdict.Held }):
		return verdict.Unproven
	default:
		return verdict.Held
	}
}

// Write puts [ResultFile] and [PageFile] in dir. The page links to the history
// and the logs that it finds there.
func Write(dir string, r Run) error {
	result, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, ResultFile), append(result, '\n'), 0o644); err != nil {
		return err
	}
	page, err := render(dir, r)
	if err != nil {
		return fmt.Errorf("render %s: %w", PageFile, err)
	}
	return os.WriteFile(filepath.Join(dir, PageFile), page, 0o644)
}

// Read returns the run that was written to dir, without its calls.
func Read(dir string) (Run, error) {
	path := filepath.Join(dir, ResultFile)
	result, err := os.ReadFile(path)
	if err != nil {
		return Run{}, err
	}
	var r Run
	if err := json.Unmarshal(result, &r); err != nil {
		return Run{}, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Print writes a line for each finding, and how to repeat a run that failed.
func Print(w io.Writer, r Run) {
	var text strings.Builder
	for _, s := range sections(r.Findings) {
		for _, f := range s.Findings {
			fmt.Fprintf(&text, "  %-9s  %-8s  %-9s  %s\n", f.Guarantee, f.Status, f.Checker, f.Summary)
			for _, example := range f.Examples {
				fmt.Fprintf(&text, "      - %s\n", example)
			}
		}
	}
	for _, fault := range r.LeftOut {
		fmt.Fprintf(&text, "  left out: %s\n", fault)
	}
	if r.Passed() {
		fmt.Fprintf(&text, "seed %d passed: %d calls, %d faults\n", r.Seed, len(r.Calls), len(r.Events))
	} else {
		fmt.Fprintf(&text, "seed %d FAILED. To repeat it: %s\n", r.Seed, r.Command)
	}
	_, _ = io.WriteString(w, text.String())
}
