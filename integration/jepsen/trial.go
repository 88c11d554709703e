package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/nemesis"
	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

const (
	// stepLimit bounds each step of a run but the load. They take seconds.
	stepLimit = nemesis.RecoveryLimit
	// overrun is more than all of those steps together.
	overrun = 10 * stepLimit
)

// trial is the run of one seed.
type trial struct {
	options
	log *slog.Logger

	dir      string
	recorder *history.Recorder
	bed      *testbed.Bed
	peakRSS  atomic.Uint64
	result   report.Run
	// loadEnd is when the load was due to end, on the recorder's clock.
	loadEnd time.Duration
	// sound gathers the reasons not to believe the run.
	sound verdict.Tally
}

// run fails only if it has no report to show: all else is a finding.
func (t *trial) run(ctx context.Context) (report.Run, error) {
	defer time.AfterFunc(t.duration+overrun, func() {
		// Nodes and namespaces end with this process, and the stacks show what hung.
		debug.SetTraceback("all")
		panic(fmt.Sprintf("seed %d has overrun by %v", t.seed, overrun))
	}).Stop()

	if err := t.makeDir(); err != nil {
		return t.result, err
	}
	file, err := os.Create(filepath.Join(t.dir, "history.jsonl"))
	if err != nil {
		return t.result, err
	}
	buffer := bufio.NewWriter(file)
	t.recorder = history.NewRecorder(buffer)
	t.result = report.Run{Command: t.command(), Seed: t.seed, Nodes: t.nodes, Duration: t.duration, Workloads: t.workloads}
	t.log.Info("starting", "seed", t.seed, "nodes", t.nodes, "duration", t.duration, "dir", t.dir)

	t.doubt(t.exercise(ctx))
	t.doubt(errors.Join(t.recorder.Err(), buffer.Flush(), file.Close()))
	t.result.Calls, t.result.Events = t.recorder.Calls(), t.recorder.Faults()
	t.found(judgeRun(&t.sound, t.result, t.loadEnd))
	if ctx.Err() != nil {
		return t.result, errors.Join(errors.New("interrupted"), t.discardData())
	}
	if t.result.Passed() {
		err = t.discardData()
	} else if t.bed != nil {
		err = errors.Join(t.bed.SaveData(), t.bed.Close())
	}
	return t.result, errors.Join(err, report.Write(t.dir, t.result))
}

// exercise starts a cluster, puts it through the run, stops its nodes, and then
// has the workloads judge what they saw.
func (t *trial) exercise(ctx context.Context) error {
	faults := slices.DeleteFunc(nemesis.Faults(), func(f nemesis.Fault) bool { return !slices.Contains(t.faults, f.Name) })
	if err := t.startBed(ctx, faults); err != nil {
		return fmt.Errorf("starting the cluster: %w", err)
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	go watchMemory(watching, t.bed.Nodes(), &t.peakRSS)

	loads, err := t.newLoads()
	if err == nil {
		err = t.stress(ctx, loads, faults)
	}
	for _, n := range t.bed.Nodes() {
		t.doubt(n.Kill())
	}
	t.found(judgeNodes(t.bed.Nodes()))
	if err == nil {
		t.found(loads.check(ctx)...)
	}
	return errors.Join(err, loads.close())
}

func (t *trial) startBed(ctx context.Context, faults []nemesis.Fault) (err error) {
	opts := testbed.Options{Binary: t.binary, Dir: t.dir, Nodes: t.nodes, Unprivileged: t.unprivileged, Log: t.log}
	if t.ledgers() {
		opts.Binary, opts.Flags = t.ledger, slices.Clone(ledgerFlags)
	}
	for _, f := range faults {
		opts.Flags, opts.Spares = append(opts.Flags, f.Flags...), max(opts.Spares, f.Spares)
	}
	ctx, cancel := context.WithTimeout(ctx, stepLimit)
	defer cancel()
	t.bed, err = testbed.Start(ctx, opts)
	return err
}

// possible leaves out the faults that the testbed cannot make.
func (t *trial) possible(asked []nemesis.Fault) (faults []nemesis.Fault, err error) {
	for _, f := range asked {
		if why := f.Obstacle(t.bed); why != "" {
			t.result.LeftOut = append(t.result.LeftOut, f.Name+": "+why)
		} else {
			faults, t.result.Faults = append(faults, f), append(t.result.Faults, f.Name)
		}
	}
	if len(faults) == 0 && len(asked) > 0 {
		return nil, fmt.Errorf("none of the faults can be made here: %s", strings.Join(t.result.LeftOut, "; "))
	}
	return faults, nil
}

// stress fails only before the load begins. After that there is a history worth
// checking, whatever happens.
func (t *trial) stress(ctx context.Context, loads loads, faults []nemesis.Fault) error {
	faults, err := t.possible(faults)
	if err != nil {
		return err
	}
	cluster, err := nemesis.Connect(t.bed, t.nodes)
	if err != nil {
		return err
	}
	defer func() { t.doubt(cluster.Close()) }()
	if err := loads.setup(ctx); err != nil {
		return err
	}

	t.loadEnd = t.recorder.Now() + t.duration
	loading, stop := context.WithTimeout(ctx, t.duration)
	defer stop()
	loaded := make(chan error, 1)
	go func() { loaded <- loads.run(loading) }()
	n := nemesis.Nemesis{
		Cluster: cluster, Faults: faults, Seed: t.seed, Prefixes: loads.prefixes(), Untouched: loads.untouched(),
		Recorder: t.recorder, Log: t.log,
	}
	var progress verdict.Tally
	if err := n.Run(ctx, loading.Done()); err != nil {
		progress.Violate("a round of faults did not end in a whole cluster: %v", err)
		stop()
	}
	t.doubt(<-loaded)

	t.log.Info("healing and checking")
	members := t.bed.Nodes()[:t.nodes]
	t.found(judgeProgress(ctx, &progress, cluster, members))
	t.doubt(loads.finish(ctx))
	t.found(judgeCopies(ctx, members))
	return nil
}

func (t *trial) found(findings ...verdict.Finding) {
	t.result.Findings = append(t.result.Findings, findings...)
}

func (t *trial) doubt(err error) {
	if err != nil {
		t.sound.Doubt(err.Error())
	}
}

// makeDir replaces an earlier run of the seed if it passed. Anything else is
// moved aside, since a failure may not come again.
func (t *trial) makeDir() (err error) {
	if t.dir, err = filepath.Abs(filepath.Join(t.out, fmt.Sprint("seed-", t.seed))); err != nil {
		return err
	}
	if earlier, unread := report.Read(t.dir); unread == nil && earlier.Passed() {
		err = os.RemoveAll(t.dir)
	} else if info, absent := os.Stat(t.dir); absent == nil {
		err = os.Rename(t.dir, t.dir+info.ModTime().Format(".20060102-150405.000"))
	}
	return errors.Join(err, os.MkdirAll(t.dir, 0o750))
}

// discardData removes the testbed and the workloads' directories, and so leaves
// the history and the logs.
func (t *trial) discardData() error {
	if t.bed != nil {
		if err := t.bed.Close(); err != nil {
			return err
		}
	}
	entries, err := os.ReadDir(t.dir)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, os.RemoveAll(filepath.Join(t.dir, entry.Name())))
		}
	}
	return err
}
