// Bench measures three rangestore processes beside three of etcd, on loopback.
// docs/performance.md gives the method. It runs on Linux only.
//
// A scenario is a function in a file of its own, listed in [scenarios]. It starts
// clusters through its [bench], and adds figures and targets to its [report].
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type scenario struct {
	name string
	run  func(context.Context, *bench, *report) error
}

func scenarios() []scenario {
	return []scenario{
		{"writes", writes},
		{"reads", reads},
		{"mixed", mixed},
		{"etcd-client", etcdClient},
		{"scan", scan},
		{"delivery", delivery},
		{"fan-out", fanOut},
		{"ranges", manyRanges},
		{"large", large},
		{"idle", idle},
		{"ceiling", ceiling},
		{"sustained", sustained},
		{"member", memberCatchUp},
		{"follower", followerResume},
		{"restart", restart},
		{"failover", failover},
		{"move", move},
		{"takeover", takeover},
		{"spread", spread},
		{"pipeline", backlog},
	}
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == etcdCommand {
		runEtcd(os.Args[1:])
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	var err error
	if len(os.Args) == 3 && os.Args[1] == instanceCommand {
		err = runInstance(ctx, os.Args[2])
	} else {
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	}
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// run goes on after a scenario that fails, and fails itself at the end.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	opts, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	if opts.chartFile != "" {
		return writeChart(opts.chartFile, opts.chartSources)
	}
	results := newResults(opts)
	if _, err := io.WriteString(stdout, results.heading()); err != nil {
		return err
	}
	var failures []error
	for _, s := range opts.scenarios {
		r := runScenario(ctx, s, opts, stderr)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		results.Reports = append(results.Reports, r)
		failures = append(failures, r.print(stdout), r.verdict())
		if opts.jsonFile != "" {
			failures = append(failures, results.write(opts.jsonFile))
		}
	}
	return errors.Join(failures...)
}

type options struct {
	binary, dir, jsonFile string
	chartFile             string
	chartSources          []string
	scenarios             []scenario
	scale                 float64
	rounds                int
	warmUp, duration      time.Duration
}

func parseFlags(args []string, stderr io.Writer) (options, error) {
	var o options
	all := scenarios()
	var names []string
	for _, s := range all {
		names = append(names, s.name)
	}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	chosen := flags.String("scenarios", strings.Join(names, ","), "the scenarios to run, separated by commas")
	flags.StringVar(&o.binary, "rangestore", "", "the rangestore `program` to measure")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "a `directory` on the disk to measure")
	flags.StringVar(&o.jsonFile, "json", "", "also write the figures to this `file`")
	flags.StringVar(&o.chartFile, "chart", "", "measure nothing, and draw the JSON files that follow the flags into this SVG `file`")
	flags.Float64Var(&o.scale, "scale", 1, "the share of the full data sets to use, for a smoke run")
	flags.IntVar(&o.rounds, "rounds", 5, "how often each figure is measured")
	flags.DurationVar(&o.warmUp, "warm-up", time.Second, "unmeasured load before each measurement")
	flags.DurationVar(&o.duration, "duration", 3*time.Second, "the length of each measurement")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.chartFile != "" {
		o.chartSources = flags.Args()
		return o, nil
	}
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			return o, fmt.Errorf("there is no scenario %q; choose from %s", name, strings.Join(names, ", "))
		}
		o.scenarios = append(o.scenarios, all[i])
	}
	switch inRange := o.scale > 0 && o.scale <= 1; {
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !inRange:
		return o, errors.New("-scale must be above 0 and at most 1")
	case o.rounds < 1:
		return o, errors.New("-rounds must be at least 1")
	case o.duration <= 0 || o.warmUp < 0:
		return o, errors.New("-duration must be above 0, and -warm-up at least 0")
	}
	if _, err := exec.LookPath(o.binary); err != nil {
		return o, fmt.Errorf("-rangestore must name the program: %w", err)
	}
	return o, nil
}
