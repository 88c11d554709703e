package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/store/owner"
)

// move measures the pause in a loaded range's writes when it moves to an instance
// that has none of its data, beside the longest pause of as long a time with no move.
func move(ctx context.Context, b *bench, r *report) error {
	data := dataset{keys: b.scaled(100_000, probedKeys), valueSize: bulkValue}
	b.progress.Printf("loading a range of %.0f MB", data.megabytes())
	g, err := b.newGroup(ctx, owner.Options{Ranges: 1}, data)
	if err != nil {
		return err
	}
	if err := g.startAll(ctx, 1); err != nil {
		return err
	}
	var moving, still outage
	var lengths, rates samples
	for round := range b.rounds {
		from, to := instanceName(round), instanceName(round+1)
		b.progress.Printf("moving it from %s to %s", from, to)
		if err := g.start(to); err != nil {
			return err
		}
		if err := g.awaitRest(ctx); err != nil {
			return err
		}
		var took time.Duration
		rate, err := g.underLoad(ctx, data, func(ctx context.Context) error {
			err := moving.measure(ctx, g, func() (err error) {
				took, err = g.timeMove(ctx, to)
				return err
			})
			if err != nil {
				return err
			}
			return still.measure(ctx, g, func() error { return sleep(ctx, took) })
		})
		if err != nil {
			return err
		}
		lengths, rates = append(lengths, took.Seconds()), append(rates, rate)
		if err := g.end(from, (*procs.Process).Terminate); err != nil {
			return err
		}
		if err := g.checkCopies(ctx, data.keys); err != nil {
			return err
		}
	}
	r.note("The range holds %.0f MB.", data.megabytes())
	r.add("longest pause of a move", "ms", moving.pauses, nil)
	r.add("longest pause with no move", "ms", still.pauses, nil)
	r.add("length of a move, warming included", "s", lengths, nil)
	r.add(fmt.Sprintf("load of %d callers", groupCallers), "writes/s", rates, nil)
	r.atMost("longest pause of any move in ms", slices.Max(moving.pauses), 100)
	r.atMost("failed puts", moving.failed+still.failed, 0)
	return nil
}

// timeMove moves the group's one range, and waits until the table shows that.
func (g *group) timeMove(ctx context.Context, to string) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	key, began := g.options.Span.Start, time.Now()
	if holder, _ := g.table.Owner(key); holder.Name == to {
		return 0, fmt.Errorf("the range went to %s before it was asked to", to)
	}
	if err := owner.Move(ctx, g.client, groupName, key, to); err != nil {
		return 0, err
	}
	err := await(ctx, func(context.Context) error {
		if holder, _ := g.table.Owner(key); holder.Name != to {
			return fmt.Errorf("after a move to %s, the table shows %q", to, holder.Name)
		}
		return nil
	})
	return time.Since(began), err
}
