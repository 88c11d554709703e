package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// manyCallers is the concurrency at which both stacks are saturated.
const manyCallers = 1024

// measurement is one run of a workload. Its latencies are in milliseconds, and
// zero if the workload has none.
type measurement struct{ rate, p50, p99 float64 }

// drive has each caller repeat call, with no pause, and measures the calls that
// end after the warm-up and within the duration. Caller n draws the same numbers
// for the same seed. A caller stops at its first failure, which fails the run.
func (o options) drive(ctx context.Context, callers int, seed uint64, call func(context.Context, *rand.Rand) error) (measurement, error) {
	from := time.Now().Add(o.warmUp)
	until := from.Add(o.duration)
	latencies, failures := make([]samples, callers), make([]error, callers)
	var running sync.WaitGroup
	for n := range callers {
		running.Go(func() {
			// Callers share no context, whose lock they would contend for. A timer
			// stands in for a deadline, which gRPC would send with every call.
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer time.AfterFunc(time.Until(until)+patience, cancel).Stop()
			random := rand.New(rand.NewPCG(seed, uint64(n)))
			for began := time.Now(); began.Before(until); {
				if failures[n] = call(ctx, random); failures[n] != nil {
					return
				}
				ended := time.Now()
				if ended.After(from) && ended.Before(until) {
					latencies[n] = append(latencies[n], milliseconds(ended.Sub(began)))
				}
				began = ended
			}
		})
	}
	running.Wait()

	if failures = slices.DeleteFunc(failures, func(err error) bool { return err == nil }); len(failures) > 0 {
		return measurement{}, fmt.Errorf("%d calls failed, one of them with: %w", len(failures), failures[0])
	}
	all := slices.Concat(latencies...)
	if len(all) == 0 {
		return measurement{}, errors.New("no call ended within the measurement")
	}
	return measurement{float64(len(all)) / o.duration.Seconds(), all.median(), all.quantile(0.99)}, nil
}

// each makes n calls, from several callers, and stops at the first failure.
func each(ctx context.Context, callers, n int, call func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var taken atomic.Int64
	for range callers {
		group.Go(func() error {
			for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
				ctx, cancel := context.WithTimeout(ctx, patience)
				err := call(ctx, i)
				cancel()
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}
