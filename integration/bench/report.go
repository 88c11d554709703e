package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"

	"go.etcd.io/etcd/api/v3/version"
)

// results is a whole run, in the form of its JSON.
type results struct {
	Began           time.Time `json:"began"`
	Go              string    `json:"go"`
	Etcd            string    `json:"etcd"`
	CPUs            int       `json:"cpus"`
	Scale           float64   `json:"scale"`
	Rounds          int       `json:"rounds"`
	WarmUpSeconds   float64   `json:"warm_up_seconds"`
	DurationSeconds float64   `json:"duration_seconds"`
	Reports         []*report `json:"scenarios"`
}

func newResults(o options) *results {
	return &results{
		Began: time.Now(), Go: runtime.Version(), Etcd: version.Version, CPUs: runtime.NumCPU(),
		Scale: o.scale, Rounds: o.rounds, WarmUpSeconds: o.warmUp.Seconds(), DurationSeconds: o.duration.Seconds(),
	}
}

func (r *results) heading() string {
	text := fmt.Sprintf("rangestore beside etcd %s: %s, %d CPUs, rounds: %d. Figures are median (lowest to highest).\n", r.Etcd, r.Go, r.CPUs, r.Rounds)
	if r.Scale < 1 {
		text += fmt.Sprintf("This is a smoke run at scale %g, which proves no target.\n", r.Scale)
	}
	return text
}

func (r *results) write(file string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, append(text, '\n'), 0o644)
}

// report is what one scenario found.
type report struct {
	Scenario string   `json:"name"`
	Seconds  float64  `json:"seconds"`
	Figures  []figure `json:"figures"`
	Targets  []target `json:"targets,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	Error    string   `json:"error,omitempty"`
}

type figure struct {
	Name string  `json:"name"`
	Unit string  `json:"unit"`
	Ours samples `json:"rangestore"`
	// Etcd is empty if etcd was not measured. Ratio is our median over etcd's, if
	// both are above zero.
	Etcd  samples `json:"etcd,omitempty"`
	Ratio float64 `json:"ratio,omitempty"`
}

type target struct {
	Name     string  `json:"name"`
	Measured float64 `json:"measured"`
	Relation string  `json:"relation"`
	Bound    float64 `json:"bound"`
	Met      bool    `json:"met"`
}

func (r *report) add(name, unit string, ours, etcd samples) figure {
	f := figure{Name: name, Unit: unit, Ours: ours, Etcd: etcd}
	if len(etcd) > 0 && min(ours.median(), etcd.median()) > 0 {
		f.Ratio = ours.median() / etcd.median()
	}
	r.Figures = append(r.Figures, f)
	return f
}

func (r *report) atLeast(name string, measured, bound float64) {
	r.Targets = append(r.Targets, target{name, measured, "at least", bound, measured >= bound})
}

// timesEtcd wants a rate to be at least a multiple of etcd's.
func (r *report) timesEtcd(rate figure, bound float64) {
	r.atLeast(rate.Name+", over etcd", rate.Ratio, bound)
}

// addRate reports one side's rate at a workload, and returns its median.
func (r *report) addRate(side *contestant, w workload) float64 {
	return r.add(w.name, w.unit, side.best(w).rate, nil).Ours.median()
}

func (r *report) atMost(name string, measured, bound float64) {
	r.Targets = append(r.Targets, target{name, measured, "at most", bound, measured <= bound})
}

func (r *report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// verdict is an error if the scenario failed or missed a target.
func (r *report) verdict() (err error) {
	if r.Error != "" {
		err = fmt.Errorf("%s failed", r.Scenario)
	}
	for _, t := range r.Targets {
		if !t.Met {
			err = errors.Join(err, fmt.Errorf("%s missed a target: %s", r.Scenario, t.Name))
		}
	}
	return err
}

func (r *report) print(w io.Writer) error {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s (%.0f s)\n", r.Scenario, r.Seconds)
	if len(r.Figures) > 0 {
		text.WriteString("\t\t\trangestore\tetcd\tratio\n")
	}
	for _, f := range r.Figures {
		etcd, ratio := "-", "-"
		if len(f.Etcd) > 0 {
			etcd = f.Etcd.String()
		}
		if f.Ratio > 0 {
			ratio = number(f.Ratio) + "x"
		}
		fmt.Fprintf(&text, "\t%s\t%s\t%s\t%s\t%s\n", f.Name, f.Unit, f.Ours, etcd, ratio)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&text, "  %s\n", note)
	}
	for _, t := range r.Targets {
		outcome := "MISSED"
		if t.Met {
			outcome = "met"
		}
		fmt.Fprintf(&text, "  target %s: %s is %s; wanted %s %s\n", outcome, t.Name, number(t.Measured), t.Relation, number(t.Bound))
	}
	if r.Error != "" {
		fmt.Fprintf(&text, "  FAILED: %s\n", r.Error)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text.String())
	return errors.Join(err, table.Flush())
}
