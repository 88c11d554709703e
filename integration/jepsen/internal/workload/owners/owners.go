// Package owners checks fencing. Contenders lease a few guarded spans and
// increment a counter in each by a plain read and write, with no compare. Some
// lose the lease between the two, and write all the same.
package owners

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
	spans      = 4
	contenders = 6
	// tenureTime bounds all the calls of one tenure, an expiry included.
	tenureTime = 8 * time.Second
)

// grant is an acquire or a transfer.
type grant struct {
	Span  int    `json:"span"`
	Epoch uint64 `json:"epoch,omitempty"`
}

// write is the second half of an increment.
type write struct {
	ID   uint64 `json:"id"`
	Span int    `json:"span"`
	// Epoch is that of the fence carried, or 0 for none.
	Epoch uint64 `json:"epoch"`
	Value int    `json:"value"`
	// Stale says how the writer knew, before it wrote, that it had no right to.
	Stale string `json:"stale,omitempty"`
	LSN   uint64 `json:"lsn,omitempty"`
	// Refused is set if the store answered that the range is not the writer's.
	Refused bool `json:"refused,omitempty"`
}

// outcome is the spans as of one LSN, after the run.
type outcome struct {
	Counters [spans]int `json:"counters"`
	// Receipts has the LSN of every write that took effect, by its id.
	Receipts map[uint64]uint64 `json:"receipts"`
}

type owners struct {
	env     *workload.Env
	clients workload.Clients
	lastID  atomic.Uint64
	grants  *history.Log[grant]
	writes  *history.Log[write]
	// chores are the calls that only set the scene, each with its span.
	chores *history.Log[int]
	final  outcome
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &owners{
		env:    env,
		grants: history.NewLog[grant](env.Recorder, env.Name),
		writes: history.NewLog[write](env.Recorder, env.Name),
		chores: history.NewLog[int](env.Recorder, env.Name),
	}
}

func (o *owners) key(span int, name string) []byte {
	return o.env.Key("%d/%s", span, name)
}

func (o *owners) span(span int) kv.Span { return kv.Prefix(string(o.key(span, ""))) }

func (o *owners) Setup(ctx context.Context) error {
	if err := o.clients.Connect(o.env); err != nil {
		return err
	}
	for span := range spans {
		err := workload.Retry(ctx, func(ctx context.Context) error { return o.clients.Roaming.Guard(ctx, o.span(span)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *owners) Run(ctx context.Context) error {
	callers := o.clients.Callers(contenders, 100*time.Millisecond, workload.Deadlines{tenureTime})
	o.env.Drive(ctx, callers, func(ctx context.Context, c *workload.Caller) {
		t := tenure{owners: o, Caller: c, index: c.Rand.IntN(spans), pause: pauses[c.Rand.IntN(len(pauses))]}
		_ = t.serve(ctx) // the history has every error
	})
	return nil
}

func (o *owners) Finish(ctx context.Context) error {
	// Faults may have cut every tenure short, so the healed cluster gets one more.
	caller := workload.Caller{Process: contenders, Client: o.clients.Roaming, Rand: o.env.Rand(contenders)}
	last := tenure{owners: o, Caller: &caller, pause: wonAgain}
	if err := workload.Retry(ctx, last.serve); err != nil {
		return err
	}
	finals := history.NewLog[outcome](o.env.Recorder, o.env.Name)
	return workload.Retry(ctx, func(ctx context.Context) error {
		op, err := finals.Do(0, "final", outcome{}, func(final *outcome) error { return o.readAll(ctx, final) })
		if err == nil {
			o.final = op.Data
		}
		return err
	})
}

// readAll takes one scan, so a write that lands even later is missing from both
// its counter and the receipts.
func (o *owners) readAll(ctx context.Context, final *outcome) error {
	final.Receipts = map[uint64]uint64{}
	for item, err := range o.clients.Roaming.Scan(ctx, kv.Prefix(o.env.Prefix())) {
		if err != nil {
			return err
		}
		var (
			span int
			name string
		)
		if _, err := fmt.Sscanf(string(item.Key), o.env.Prefix()+"%d/%s", &span, &name); err != nil || span < 0 || span >= spans {
			return fmt.Errorf("nobody wrote the key %q", item.Key)
		}
		if id, err := strconv.ParseUint(name, 10, 64); err == nil {
			final.Receipts[id] = item.ModLSN
		} else if final.Counters[span], err = strconv.Atoi(string(item.Value)); err != nil {
			return err
		}
	}
	return nil
}

func (o *owners) Check(context.Context) []verdict.Finding {
	return []verdict.Finding{check(o.env.Name, o.grants.Ops(), o.writes.Ops(), o.final)}
}

func (o *owners) Close() error { return o.clients.Close() }
