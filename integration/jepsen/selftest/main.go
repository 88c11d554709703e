// Selftest shows that the checkers of the fault tests bite. It builds the store
// with one planted bug at a time and requires the right checker to catch each,
// and then that the store as it is passes the same workloads and faults.
//
// It runs in the module's root: make jepsen-selftest.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const runnerPackage = "./integration/jepsen"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "selftest:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout io.Writer) error {
	s := selftest{stdout: stdout}
	flags := flag.NewFlagSet("selftest", flag.ExitOnError)
	only := flags.String("bug", "", "plant only this bug")
	flags.Uint64Var(&s.seed, "seed", 1, "the first seed")
	flags.Uint64Var(&s.tries, "tries", 3, "how many seeds a bug may take to be caught")
	flags.DurationVar(&s.duration, "duration", 15*time.Second, "how long each run's faults last")
	flags.StringVar(&s.out, "out", "bin/jepsen-selftest", "the directory for programs, histories and reports")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	chosen, err := choose(*only)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Join(s.out, programs), 0o750); err != nil {
		return err
	}
	if err := build(ctx, runnerPackage, s.program(runnerName)); err != nil {
		return err
	}

	var failed []string
	note := func(name string, err error) {
		if err != nil {
			s.say("%s: FAILED: %v", name, err)
			failed = append(failed, name)
		}
	}
	for _, b := range chosen {
		note(b.name, s.catch(ctx, b))
	}
	for program := range strings.SplitSeq(list(chosen, bug.program), ",") {
		name := "control-" + path.Base(program)
		note(name, s.control(ctx, name, slices.DeleteFunc(slices.Clone(chosen), func(b bug) bool { return b.program() != program })))
	}
	if len(failed) > 0 {
		return fmt.Errorf("failed: %s", strings.Join(failed, ", "))
	}
	s.say("Caught %d of %d planted bugs. The reports are under %s.", len(chosen), len(chosen), s.out)
	return nil
}

func choose(only string) ([]bug, error) {
	if only == "" {
		return bugs, nil
	}
	i := slices.IndexFunc(bugs, func(b bug) bool { return b.name == only })
	if i < 0 {
		return nil, fmt.Errorf("there is no bug %q: choose from %s", only, list(bugs, func(b bug) string { return b.name }))
	}
	return bugs[i : i+1], nil
}

// list joins what field says of each bug with commas, without repeats.
func list(bugs []bug, field func(bug) string) string {
	var names []string
	for _, b := range bugs {
		names = append(names, strings.Split(field(b), ",")...)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ",")
}
