// Command jepsen runs real rangestore processes under load and faults, records
// every call, and checks the store's guarantees. It exits with 0 only if all of
// them held, with 1 if not, and with 2 on wrong usage.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/rangestore/rangestore/integration/jepsen/internal/report"
	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/pipelines"
)

const (
	exitFailed = 1
	exitUsage  = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	fail := func(code int, err error) int {
		_, _ = fmt.Fprintln(stderr, "jepsen:", err)
		return code
	}
	if len(args) == 3 && args[0] == pipelines.CopyCommand {
		return fail(exitFailed, fmt.Errorf("the pipeline has ended: %w", pipelines.RunCopy(ctx, args[1], args[2])))
	}
	opts, err := parseOptions(args, stdout)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return fail(exitUsage, err)
	}
	if !opts.unprivileged {
		if code, outer, err := testbed.Isolate(ctx); err != nil {
			return fail(exitFailed, err)
		} else if outer {
			return code
		}
	}
	if err := runSeeds(ctx, opts, stdout, slog.New(slog.NewTextHandler(stderr, nil))); err != nil {
		return fail(exitFailed, err)
	}
	return 0
}

// runSeeds goes on after a seed that fails, since the next may show more.
func runSeeds(ctx context.Context, opts options, stdout io.Writer, log *slog.Logger) error {
	var failed []uint64
	for i := range uint64(opts.runs) {
		t := &trial{options: opts, log: log}
		t.seed += i
		result, err := t.run(ctx)
		if err != nil {
			return fmt.Errorf("seed %d: %w", t.seed, err)
		}
		report.Print(stdout, result)
		_, _ = fmt.Fprintf(stdout, "report: %s\n\n", filepath.Join(t.dir, report.PageFile))
		if !result.Passed() {
			failed = append(failed, t.seed)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d runs failed: seeds %v", len(failed), opts.runs, failed)
	}
	return nil
}
