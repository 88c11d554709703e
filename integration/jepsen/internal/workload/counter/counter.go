// Package counter adds to integers while the client retries, and checks that
// every add took effect at most once.
//
// A shared counter alone would hide a double add behind any unknown outcome
// that did not land. So each transaction also adds to a counter of its own,
// which ends as the exact number of times that it ran.
package counter

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	callers        = 12
	pause          = 80 * time.Millisecond
	sharedCounters = 3
)

// deadlines mostly outlast a fault, so that it is a retry that gets the answer.
var deadlines = append(workload.Deadlines{300 * time.Millisecond}, workload.Long...)

// add is the data of a transaction that adds 1 to two keys.
type add struct {
	Shared string `json:"shared"`
	Own    string `json:"own"`
	// Sum is the shared counter's new value.
	Sum int64 `json:"sum,omitempty"`
}

// totals are the counters' values, by key.
type totals map[string]int64

type counters struct {
	workload.Clients
	env   *workload.Env
	adds  *history.Log[add]
	calls atomic.Int64
	final totals
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &counters{env: env, adds: history.NewLog[add](env.Recorder, env.Name)}
}

func (w *counters) Setup(ctx context.Context) error {
	if err := w.Connect(w.env); err != nil {
		return err
	}
	return workload.SplitAt(ctx, w.Roaming, [][]byte{w.env.Key("shared/")})
}

func (w *counters) Run(ctx context.Context) error {
	w.env.Drive(ctx, w.Callers(callers, pause, deadlines), w.step)
	return nil
}

func (w *counters) step(ctx context.Context, c *workload.Caller) {
	shared, own := w.env.Key("shared/%d", c.Rand.IntN(sharedCounters)), w.env.Key("own/%d", w.calls.Add(1))
	_, _ = w.adds.Do(c.Process, "add", add{Shared: string(shared), Own: string(own)}, func(a *add) error {
		res, err := c.Client.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Add(shared, 1), kv.Add(own, 1)}})
		for _, item := range workload.Items(res, 0) {
			// What is missing or no number counts as 0, which the checker refuses.
			a.Sum, _ = strconv.ParseInt(string(item.Value), 10, 64)
		}
		return err
	})
}

func (w *counters) Finish(ctx context.Context) error {
	log := history.NewLog[totals](w.env.Recorder, w.env.Name)
	return workload.Retry(ctx, func(ctx context.Context) error {
		read, err := log.Do(0, "final read", totals{}, func(t *totals) error { return w.readAll(ctx, *t) })
		if err == nil {
			w.final = read.Data
		}
		return err
	})
}

func (w *counters) readAll(ctx context.Context, into totals) error {
	items, err := workload.ScanPrefix(ctx, w.Roaming, w.env.Prefix())
	if err != nil {
		return err
	}
	for _, item := range items {
		if into[string(item.Key)], err = strconv.ParseInt(string(item.Value), 10, 64); err != nil {
			return fmt.Errorf("counter %s: %w", item.Key, err)
		}
	}
	return nil
}

func (w *counters) Check(context.Context) []verdict.Finding {
	return check(w.env.Name, w.adds.Ops(), w.final)
}
