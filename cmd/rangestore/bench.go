package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const maxCallers = 100_000

type benchCmd struct {
	Callers   int           `default:"64" help:"Calls in flight at once."`
	Duration  time.Duration `default:"10s" help:"How long to run."`
	Reads     int           `placeholder:"PERCENT" help:"The share of calls that are gets. The others are puts."`
	Keys      int           `default:"100000" help:"How many different keys to draw from."`
	KeyPrefix string        `default:"bench/" help:"Where the keys go. They are left there."`
	ValueSize byteSize      `default:"256" help:"Random bytes in each value."`
	Write     writeFlags    `embed:""`
}

type benchReport struct {
	Calls uint64  `json:"calls"`
	Rate  float64 `json:"rate"`
	P50   float64 `json:"p50_ms"`
	P99   float64 `json:"p99_ms"`
}

// Validate is called by kong.
func (cmd *benchCmd) Validate() error {
	switch {
	case cmd.Callers < 1 || cmd.Callers > maxCallers:
		return fmt.Errorf("--callers must be from 1 to %d", maxCallers)
	case cmd.Duration <= 0:
		return errors.New("--duration must be above 0")
	case cmd.Reads < 0 || cmd.Reads > 100:
		return errors.New("--reads must be from 0 to 100")
	case cmd.Keys < 1:
		return errors.New("--keys must be above 0")
	case cmd.ValueSize > kv.MaxValueSize:
		return fmt.Errorf("--value-size is over the limit of %d MiB", kv.MaxValueSize>>20)
	}
	return nil
}

// Run makes calls until the time is up, Ctrl-C is pressed or one of them fails.
func (cmd *benchCmd) Run(ctx context.Context, a *app) error {
	return a.connect(func(c *client.Client) error {
		if err := a.ready(ctx, c); err != nil {
			return err
		}

		var latencies histogram
		started := time.Now()
		running, cancel := context.WithTimeout(ctx, cmd.Duration)
		defer cancel()
		callers, running := errgroup.WithContext(running)
		for range cmd.Callers {
			callers.Go(func() error { return cmd.callUntil(running, c, a.timeout(), &latencies) })
		}
		cmd.showProgress(running, a, started)
		err := callers.Wait()
		calls := latencies.count()
		if err != nil && calls > 0 {
			// Not wrapped: its exit code would claim that nothing was written.
			return fmt.Errorf("after %d calls: %s", calls, err.Error())
		}
		if err != nil {
			return err
		}
		r := benchReport{
			Calls: calls, Rate: float64(calls) / time.Since(started).Seconds(),
			P50: latencies.milliseconds(0.5), P99: latencies.milliseconds(0.99),
		}
		return a.report(r, "%d calls, %.0f a second, p50 %.2f ms, p99 %.2f ms", r.Calls, r.Rate, r.P50, r.P99)
	})
}

// callUntil is one caller. Its last call is finished, not cancelled, so that the
// slowest calls are counted too.
func (cmd *benchCmd) callUntil(running context.Context, c *client.Client, timeout time.Duration, latencies *histogram) error {
	for running.Err() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(running), timeout)
		took, err := cmd.callOnce(ctx, c)
		cancel()
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		latencies.add(took)
	}
	return nil
}

func (cmd *benchCmd) callOnce(ctx context.Context, c *client.Client) (time.Duration, error) {
	key := fmt.Appendf(nil, "%s%010d", cmd.KeyPrefix, rand.IntN(cmd.Keys))
	if rand.IntN(100) < cmd.Reads {
		started := time.Now()
		_, err := c.Get(ctx, key)
		return time.Since(started), err
	}
	value := make([]byte, 0, cmd.ValueSize+8)
	for len(value) < int(cmd.ValueSize) {
		value = binary.LittleEndian.AppendUint64(value, rand.Uint64())
	}
	started := time.Now()
	_, err := c.Txn(ctx, kv.Txn{Fences: cmd.Write.fences(), Then: []kv.Op{kv.Put(key, value[:cmd.ValueSize])}})
	return time.Since(started), err
}

// showProgress counts seconds.
func (cmd *benchCmd) showProgress(running context.Context, a *app, started time.Time) {
	bar := newProgress(a.stderr, int64(cmd.Duration.Seconds()))
	defer bar.clear()
	for {
		select {
		case <-running.Done():
			return
		case <-time.After(redrawInterval):
			bar.set(int64(time.Since(started).Seconds()))
		}
	}
}
