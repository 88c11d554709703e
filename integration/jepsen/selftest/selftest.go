package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

const (
	runnerName   = "jepsen"
	storePackage = "./cmd/rangestore"
	storeName    = "rangestore"
	// programs stay after the test, since the commands in its reports name them.
	programs = "programs"
	// stopTimeout is how long an interrupted runner has to clear up.
	stopTimeout = 30 * time.Second
)

// selftest makes the runs.
type selftest struct {
	seed, tries uint64
	duration    time.Duration
	out         string
	stdout      io.Writer
}

func (s *selftest) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.stdout, format+"\n", args...)
}

func (s *selftest) program(name string) string { return filepath.Join(s.out, programs, name) }

// catch tries seeds until one exposes the bug.
func (s *selftest) catch(ctx context.Context, b bug) error {
	if err := b.build(ctx, s.program(b.name)); err != nil {
		return err
	}
	for try := range s.tries {
		r, err := s.run(ctx, b.program(), b.name, b.workload, b.faults, s.seed+try)
		if err != nil {
			return err
		}
		if f, ok := b.caughtBy(r); ok {
			s.say("%s: caught by %s under %s, with seed %d, at try %d of %d\n  %s violated: %s",
				b.name, f.Checker, b.faults, r.Seed, try+1, s.tries, f.Guarantee, f.Summary)
			return nil
		}
	}
	return fmt.Errorf("in %d tries, %s found no violation of %s: see %s", s.tries, b.workload, b.guarantee, filepath.Join(s.out, b.name))
}

// caughtBy returns the finding that names the bug. A run that failed in another
// way does not show that this checker works.
func (b bug) caughtBy(r report.Run) (verdict.Finding, bool) {
	i := slices.IndexFunc(r.Findings, func(f verdict.Finding) bool {
		return f.Checker == b.workload && f.Guarantee == b.guarantee && f.Status == verdict.Violated
	})
	if i < 0 {
		return verdict.Finding{}, false
	}
	return r.Findings[i], true
}

// control shows that the checkers do not blame just any store. It has one try.
// The bugs are all of one program.
func (s *selftest) control(ctx context.Context, name string, bugs []bug) error {
	if err := build(ctx, bugs[0].program(), s.program(name)); err != nil {
		return err
	}
	workloads, faults := list(bugs, func(b bug) string { return b.workload }), list(bugs, func(b bug) string { return b.faults })
	// One run has to find time for the faults of all.
	longer := *s
	longer.duration *= 2
	r, err := longer.run(ctx, bugs[0].program(), name, workloads, faults, s.seed)
	if err != nil {
		return err
	}
	if !r.Passed() {
		report.Print(s.stdout, r)
		return fmt.Errorf("the store failed with no bug planted: see %s", filepath.Join(s.out, name))
	}
	s.say("%s: with no bug planted, %s passed under %s", name, workloads, faults)
	return nil
}

// run tests the build of pkg that has this name. A run that reached a verdict
// with all of its faults is no error, whatever the verdict.
func (s *selftest) run(ctx context.Context, pkg, name, workloads, faults string, seed uint64) (report.Run, error) {
	runner, nodes := s.program(runnerName), s.program(name)
	if pkg == runnerPackage {
		runner, nodes = nodes, s.program(storeName)
		if err := build(ctx, storePackage, nodes); err != nil {
			return report.Run{}, err
		}
	}
	out := filepath.Join(s.out, name)
	dir := filepath.Join(out, fmt.Sprint("seed-", seed))
	// An earlier result must not stand in for a run that leaves none.
	if err := os.RemoveAll(dir); err != nil {
		return report.Run{}, err
	}
	cmd := exec.CommandContext(ctx, runner, "-rangestore", nodes, "-ledger", nodes,
		"-workloads", workloads, "-faults", faults, "-seed", fmt.Sprint(seed), "-duration", s.duration.String(), "-out", out)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, stopTimeout
	output, runErr := cmd.CombinedOutput()
	r, err := report.Read(dir)
	switch {
	case ctx.Err() != nil:
		return r, ctx.Err()
	case err != nil:
		return r, fmt.Errorf("the run reached no verdict: %w\n%s", errors.Join(runErr, err), output)
	case len(r.LeftOut) > 0:
		return r, fmt.Errorf("it needs a fault that cannot be made here: %s", strings.Join(r.LeftOut, "; "))
	case r.Passed() != (runErr == nil):
		return r, fmt.Errorf("the runner's %v contradicts its report\n%s", cmd.ProcessState, output)
	}
	return r, nil
}
