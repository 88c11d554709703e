package pipeline

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// Status describes a pipeline as of its last checkpoint.
type Status struct {
	Name, ID, Description string
	// Inputs and Outputs are the names of its plugins, in order.
	Inputs, Outputs []string
	// Running says that a copy holds the lease. A crashed one does until its TTL ends.
	Running bool
	// Completed says that the last barrier ended the job.
	Completed bool
	// Epoch and CheckpointTime are those of the last barrier, or zero before the first.
	Epoch          uint64
	CheckpointTime time.Time
	Watermark      time.Time
	// Lag has an entry for each input that is a [SpanReader], in the order of names.
	Lag []Lag
	// Failure is the last error since that barrier, or why the state cannot be read.
	Failure string
}

// List describes the pipelines whose names begin with prefix, in the order of their
// names. A confined token must pass its own prefix, or a longer one.
func List(ctx context.Context, c *client.Client, prefix string) ([]Status, error) {
	ctx, all := reserved.Allow(ctx), reserved.Named(reserved.Pipeline, prefix)
	ranges, err := c.Ranges(ctx, all)
	if err != nil {
		return nil, err
	}
	running := map[string]bool{}
	for _, r := range ranges {
		if r.Holder != 0 {
			running[reserved.NameOf(reserved.Pipeline, r.Span.Start)] = true
		}
	}
	var list []Status
	failures := map[string]string{}
	for item, err := range c.Scan(ctx, all) {
		if err != nil {
			return nil, err
		}
		switch name := reserved.NameOf(reserved.Pipeline, item.Key); {
		case bytes.Equal(item.Key, keyOf(name, failureKey)): // sorts before the state
			failures[name] = string(item.Value)
		case bytes.Equal(item.Key, keyOf(name, stateKey)):
			s, err := decodeState(item.Value)
			if err != nil {
				failures[name] = err.Error()
			}
			list = append(list, Status{
				Name: name, ID: s.ID, Description: s.Description,
				Inputs: slices.Sorted(maps.Keys(s.Inputs)), Outputs: slices.Sorted(maps.Keys(s.Outputs)),
				Running: running[name], Completed: s.Completed, Failure: failures[name],
				Epoch: s.Epoch, CheckpointTime: s.Time, Watermark: s.Watermark,
			})
		}
	}
	for i := range list {
		if list[i].Lag, err = lagOf(ctx, c, list[i].Name); err != nil && ctx.Err() != nil {
			return nil, err
		} else if err != nil && list[i].Failure == "" {
			list[i].Failure = err.Error()
		}
	}
	return list, nil
}

// Remove forgets a pipeline, and frees the history that was kept for it. What it
// wrote stays in its outputs. Remove fails with [kv.ErrNotFound] if there is no
// such pipeline, and with [kv.ErrLeased] while a copy runs. A copy that is waiting
// to run ends with [ErrRemoved].
func Remove(ctx context.Context, c *client.Client, name string) error {
	if err := reserved.CheckName(name); err != nil {
		return err
	}
	ctx, span := reserved.Allow(ctx), spanOf(name)
	if _, err := c.Get(ctx, keyOf(name, stateKey), client.KeysOnly()); errors.Is(err, kv.ErrNotFound) {
		return fmt.Errorf("%w: there is no pipeline %q", kv.ErrNotFound, name)
	} else if err != nil {
		return err
	}
	// Without a fence, the store refuses this for as long as a copy has the lease.
	if _, err := c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.DeleteSpan(span)}}); errors.Is(err, kv.ErrLeased) {
		return fmt.Errorf("%w: pipeline %q is running: stop it first or, if it crashed, wait for its TTL", kv.ErrLeased, name)
	} else if err != nil {
		return err
	}
	// The lease made the span a range. One that stays behind is empty and harmless.
	_, _ = c.Merge(ctx, span.Start), c.Merge(ctx, span.End)
	return nil
}
