package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/nemesis"
)

// minDuration leaves time for one fault.
const minDuration = 3 * time.Second

// options are the flags, checked.
type options struct {
	binary, ledger    string
	out               string
	workloads, faults []string
	nodes, runs       int
	seed              uint64
	duration          time.Duration
	unprivileged      bool
}

// ledgers reports whether the nodes are processes of cmd/ledger.
func (o options) ledgers() bool { return slices.Contains(o.workloads, onLedger) }

func workloadNames() []string { return slices.Sorted(maps.Keys(workloads)) }

func faultNames() (names []string) {
	for _, f := range nemesis.Faults() {
		names = append(names, f.Name)
	}
	return names
}

// parseOptions writes to help only if that is asked for.
func parseOptions(args []string, help io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("jepsen", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.binary, "rangestore", "bin/rangestore", "the `path` of the program under test")
	flags.StringVar(&o.ledger, "ledger", "bin/ledger", "the `path` of the program that the ledger workload tests")
	flags.StringVar(&o.out, "out", "bin/jepsen", "the `directory` that gets a seed-N for each run")
	loads := flags.String("workloads", "all", "all (but ledger and pipelines), or a `list` of: "+strings.Join(workloadNames(), ","))
	faults := flags.String("faults", "all", "all, none, or a `list` of: "+strings.Join(faultNames(), ","))
	flags.IntVar(&o.nodes, "nodes", 3, "the number of voters: 3 or 5")
	flags.IntVar(&o.runs, "runs", 1, "the number of runs, each with the next seed")
	flags.Uint64Var(&o.seed, "seed", 0, "the seed of the first run (default: a random one)")
	flags.DurationVar(&o.duration, "duration", time.Minute, "how long the load of each run lasts")
	flags.BoolVar(&o.unprivileged, "unprivileged", false, "make no namespaces or mounts, and leave out the faults that need them")
	o.seed = uint64(rand.Uint32())
	if err := flags.Parse(args); err != nil {
		if errors.Is(err, flag.ErrHelp) {
			flags.SetOutput(help)
			flags.Usage()
		}
		return o, err
	}
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag; see -help", flags.Arg(0))
	case o.nodes != 3 && o.nodes != 5:
		return o, fmt.Errorf("-nodes must be 3 or 5, not %d", o.nodes)
	case o.runs < 1:
		return o, fmt.Errorf("-runs must be at least 1, not %d", o.runs)
	case o.duration < minDuration:
		return o, fmt.Errorf("-duration must be at least %v, not %v", minDuration, o.duration)
	case o.out == "":
		return o, errors.New("-out must name a directory")
	}
	if o.workloads, err = choose("workload", *loads, workloadNames()); err != nil {
		return o, err
	}
	if *loads == "all" {
		o.workloads = slices.DeleteFunc(o.workloads, func(name string) bool { return name == onLedger || name == onPipelines })
	}
	kind, known := "fault", faultNames()
	if o.ledgers() {
		if _, err := exec.LookPath(o.ledger); err != nil {
			return o, fmt.Errorf("-ledger: %w; `make build` builds it", err)
		}
		kind, known = "ledger fault", slices.Clone(ledgerFaults)
	}
	if *faults != "none" {
		if o.faults, err = choose(kind, *faults, known); err != nil {
			return o, err
		}
	}
	if _, err := exec.LookPath(o.binary); err != nil {
		return o, fmt.Errorf("-rangestore: %w; `make build` builds it", err)
	}
	return o, nil
}

// choose returns the listed names in the order of known, so that the order of a
// list does not change what a seed does.
func choose(kind, list string, known []string) ([]string, error) {
	if list == "all" {
		return known, nil
	}
	listed := strings.Split(list, ",")
	for _, name := range listed {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %s %q; there are: %s", kind, name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(known, func(name string) bool { return !slices.Contains(listed, name) }), nil
}

// command repeats the run of o.seed. It spells out the lists, since "all" grows.
func (o options) command() string {
	faults := "none"
	if len(o.faults) > 0 {
		faults = strings.Join(o.faults, ",")
	}
	command := fmt.Sprintf("go run ./integration/jepsen -rangestore %s -workloads %s -faults %s -nodes %d -seed %d -duration %v",
		shellWord(o.binary), strings.Join(o.workloads, ","), faults, o.nodes, o.seed, o.duration)
	if o.ledgers() {
		command += " -ledger " + shellWord(o.ledger)
	}
	if o.unprivileged {
		command += " -unprivileged"
	}
	return command
}

var plainWord = regexp.MustCompile(`^[\w./-]+$`)

func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
