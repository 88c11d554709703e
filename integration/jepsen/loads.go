package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

// loads are the workloads of a run, which take each step together.
type loads []*load

type load struct {
	workload.Workload
	env *workload.Env
}

func (t *trial) newLoads() (all loads, err error) {
	var httpAddrs []string
	for _, n := range t.bed.Nodes() {
		httpAddrs = append(httpAddrs, n.HTTPAddr)
	}
	for _, name := range t.workloads {
		if err := os.Mkdir(filepath.Join(t.dir, name), 0o750); err != nil {
			return all, err
		}
		env := &workload.Env{
			Name: name, Seed: t.seed, Duration: t.duration, RunDir: t.dir, Binary: t.binary, PeakRSS: t.peakRSS.Load,
			Endpoints: t.bed.Endpoints(), HTTPAddrs: httpAddrs, Nodes: t.nodes, Recorder: t.recorder, Log: t.log.With("workload", name),
		}
		all = append(all, &load{Workload: workloads[name](env), env: env})
	}
	return all, nil
}

func (all loads) prefixes() (prefixes []string) {
	for _, l := range all {
		prefixes = append(prefixes, l.env.Prefix())
	}
	return prefixes
}

// untouched leaves out a workload that does not run, whose prefix would protect
// the only range of a store that nobody has split.
func (all loads) untouched() []string {
	return slices.DeleteFunc(all.prefixes(), func(prefix string) bool { return !slices.Contains(measuredByRange, prefix) })
}

func (all loads) setup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	return all.together("setting up", func(l *load) error { return l.Setup(ctx) })
}

func (all loads) run(ctx context.Context) error {
	return all.together("running", func(l *load) error { return l.Run(ctx) })
}

func (all loads) finish(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	return all.together("finishing", func(l *load) error { return l.Finish(ctx) })
}

func (all loads) check(ctx context.Context) []verdict.Finding {
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	var checking sync.WaitGroup
	findings := make([][]verdict.Finding, len(all))
	for i, l := range all {
		checking.Go(func() {
			if findings[i] = l.Check(ctx); len(findings[i]) == 0 {
				findings[i] = []verdict.Finding{{Guarantee: verdict.Sound, Checker: l.env.Name, Status: verdict.Unproven, Summary: "it checked nothing"}}
			}
		})
	}
	checking.Wait()
	return slices.Concat(findings...)
}

func (all loads) close() error {
	return all.together("closing", func(l *load) error { return l.Close() })
}

func (all loads) together(doing string, step func(*load) error) error {
	var stepping sync.WaitGroup
	errs := make([]error, len(all))
	for i, l := range all {
		stepping.Go(func() {
			if err := step(l); err != nil {
				errs[i] = fmt.Errorf("%s %s: %w", doing, l.env.Name, err)
			}
		})
	}
	stepping.Wait()
	return errors.Join(errs...)
}
