package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"slices"
	"time"
)

const (
	// patience bounds each wait for something that must happen.
	patience = 3 * time.Minute
	// pollInterval is short because waits are timed.
	pollInterval = 2 * time.Millisecond
)

// bench is what one scenario runs in. All that it starts ends with the scenario.
type bench struct {
	options
	scratch  string
	progress *log.Logger
	cleanups []func() error
}

func runScenario(ctx context.Context, s scenario, opts options, stderr io.Writer) *report {
	r := &report{Scenario: s.name}
	b := &bench{options: opts, progress: log.New(stderr, s.name+": ", log.Ltime|log.Lmsgprefix)}
	began := time.Now()
	var err error
	if b.scratch, err = os.MkdirTemp(opts.dir, "rangestore-bench-"); err == nil {
		b.atEnd(func() error { return os.RemoveAll(b.scratch) })
		err = s.run(ctx, b, r)
	}
	if err != nil && ctx.Err() == nil {
		b.showLogs()
	}
	for _, cleanup := range slices.Backward(b.cleanups) {
		err = errors.Join(err, cleanup())
	}
	if err != nil {
		r.Error = err.Error()
	}
	r.Seconds = time.Since(began).Seconds()
	return r
}

func (b *bench) atEnd(cleanup func() error) { b.cleanups = append(b.cleanups, cleanup) }

// scaled shrinks a count for a smoke run, but not below the least that makes sense.
func (b *bench) scaled(full, least int) int { return max(int(float64(full)*b.scale), least) }

// await repeats try until it succeeds, and gives its last error if it never does.
func await(ctx context.Context, try func(context.Context) error) error {
	return awaitEvery(ctx, pollInterval, try)
}

func awaitEvery(ctx context.Context, interval time.Duration, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil || errors.Is(err, errEnded) || sleep(ctx, interval) != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
