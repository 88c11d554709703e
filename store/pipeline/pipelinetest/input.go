package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/rangestore/rangestore/store/pipeline"
)

// Source is an empty source, and the input that reads it from its beginning.
type Source struct {
	// New returns an input that has not been started. It must be a pointer.
	New func() (pipeline.Input, error)
	// Append adds one put to the source. Keys ascend, and values are JSON text.
	Append func(key, value []byte) error
	// Prefix begins every key.
	Prefix string
	// Bounded says that the input completes at the source's end. The source is then
	// filled before Start. Otherwise it is filled while the input runs.
	Bounded bool
}

// TestInput checks an input, calling setup for a new source in each subtest:
//   - After a failure at any step, Recover goes on from the checkpoint, with every
//     later change once and no earlier one.
//   - Positions rise, and are the same when an item is read again.
//   - Checkpoint changes nothing, and another plugin's checkpoint is refused.
//   - Poll returns when nothing comes, and Completed is true only at a bounded end.
//   - Stop may follow Start at once, and Start may follow Stop.
func TestInput(t *testing.T, setup func(*testing.T) Source) {
	t.Helper()
	playAll(t, inputScenarios(), setup)
}

const sourceSize = 5

type inputStep struct {
	name string
	do   func(*reading, context.Context) error
}

func inputStory() []inputStep {
	poll := func(n int) inputStep {
		return inputStep{"Poll", func(r *reading, ctx context.Context) error { return r.read(ctx, n) }}
	}
	barrier := []inputStep{{"Checkpoint", (*reading).barrier}, {"storing", (*reading).store}, {"Checkpointed", (*reading).confirm}}
	return slices.Concat([]inputStep{poll(1), poll(2)}, barrier, []inputStep{poll(4)}, barrier, []inputStep{poll(sourceSize)}, barrier)
}

func inputScenarios() []scenario[Source] {
	var scenarios []scenario[Source]
	add := func(name string, play func(*reading, context.Context) error) {
		scenarios = append(scenarios, scenario[Source]{name, func(ctx context.Context, source Source) (err error) {
			r := &reading{job: newJob("in"), source: source, positions: map[string]uint64{}}
			defer r.finish(ctx, &err)
			if source.Bounded {
				err = r.fill(sourceSize)
			}
			if err == nil {
				r.input, err = source.New()
			}
			if err != nil {
				return err
			}
			return play(r, ctx)
		}})
	}
	add("Stop without more", func(r *reading, ctx context.Context) error {
		if err := r.stopEarly(ctx, r.input); err != nil {
			return err
		}
		return r.playOut(ctx)
	})
	story := inputStory()
	for i, step := range story {
		add(fmt.Sprintf("failure after step %d, %s", i+1, step.name), func(r *reading, ctx context.Context) (err error) {
			if err := errors.Join(r.play(ctx, firstVersion, story[:i+1]), r.stop(ctx, r.input)); err != nil {
				return err
			}
			if r.input, err = r.source.New(); err != nil {
				return err
			}
			return failed("after recovery", r.playOut(ctx))
		})
	}
	return scenarios
}

// reading is a job with one input, whose output keeps only what a checkpoint covers.
type reading struct {
	job
	source Source
	input  pipeline.Input

	appended  []pipeline.Change
	now, kept received
	positions map[string]uint64 // by key, from every reading outside a run
}

type received struct {
	changes  []pipeline.Change
	position uint64 // of the last whole item
	inRun    bool
}

// fill appends until the source holds n changes.
func (r *reading) fill(n int) error {
	for i := len(r.appended); i < n; i++ {
		c := pipeline.Change{Key: fmt.Appendf(nil, "%skey %d é", r.source.Prefix, i), Value: fmt.Append(nil, i)}
		if err := r.source.Append(c.Key, c.Value); err != nil {
			return failed("Source.Append", err)
		}
		r.appended = append(r.appended, c)
	}
	return nil
}

func (r *reading) play(ctx context.Context, replicaVersion uint64, steps []inputStep) error {
	r.now = r.kept
	if err := r.resume(ctx, r.input, replicaVersion, r.stored); err != nil {
		return err
	}
	for _, step := range steps {
		if err := step.do(r, ctx); err != nil {
			return err
		}
	}
	return nil
}

// playOut plays the whole story from the stored checkpoint, and sees nothing follow.
func (r *reading) playOut(ctx context.Context) error {
	if err := r.play(ctx, thirdVersion, inputStory()); err != nil {
		return err
	}
	return until(ctx, "the end", func() (bool, error) {
		if err := r.poll(ctx); err != nil {
			return false, err
		}
		completed, err := r.completed(ctx)
		return !r.now.inRun && completed == r.source.Bounded, err
	})
}

func (r *reading) completed(ctx context.Context) (bool, error) {
	completed, err := r.input.Completed(ctx)
	if completed && (!r.source.Bounded || len(r.now.changes) < sourceSize || r.now.inRun) {
		err = fmt.Errorf("it is true with more to come, after %s", describe(r.now.changes))
	}
	return completed, failed("Completed", err)
}

// read polls until n changes have come.
func (r *reading) read(ctx context.Context, n int) error {
	if err := r.fill(n); err != nil {
		return err
	}
	for len(r.now.changes) < n || r.now.inRun {
		if err := ctx.Err(); err != nil {
			return failed("Poll", fmt.Errorf("%d changes came of %d: %w", len(r.now.changes), n, err))
		}
		if _, err := r.completed(ctx); err != nil {
			return err
		}
		if err := r.poll(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *reading) poll(ctx context.Context) error {
	item, ok, err := r.input.Poll(ctx, pause)
	if ok && err == nil {
		err = r.receive(item)
	}
	return failed("Poll", err)
}

func (r *reading) receive(item pipeline.Item) error {
	alone := !r.now.inRun && !item.Partial && len(item.Reset) == 0
	changes := slices.Clone(r.now.changes)
	for _, span := range item.Reset {
		changes = slices.DeleteFunc(changes, func(c pipeline.Change) bool { return span.Contains(c.Key) })
	}
	changes = append(changes, item.Changes...)
	r.now.changes, r.now.inRun = changes, item.Partial
	if item.Partial {
		return nil
	}

	got, want := describe(r.now.changes), describe(r.appended)
	if !alone {
		slices.SortFunc(r.now.changes, func(a, b pipeline.Change) int { return slices.Compare(a.Key, b.Key) })
		slices.Sort(got)
	}
	if !slices.Equal(got, want[:min(len(got), len(want))]) {
		return fmt.Errorf("a change was lost, repeated or altered: got %s from a source of %s", got, want)
	}
	if item.Position <= r.now.position {
		return fmt.Errorf("position %d does not rise above %d", item.Position, r.now.position)
	}
	r.now.position = item.Position
	if alone && len(item.Changes) > 0 {
		key := string(item.Changes[0].Key)
		if before, ok := r.positions[key]; ok && before != item.Position {
			return fmt.Errorf("%q had position %d, and read again has %d", key, before, item.Position)
		}
		r.positions[key] = item.Position
	}
	return nil
}

func (r *reading) barrier(ctx context.Context) error {
	if err := r.sync(ctx, r.input); err != nil {
		return err
	}
	return r.checkpoint(ctx, r.input)
}

func (r *reading) store(context.Context) error {
	r.stored, r.kept = r.taken, r.now
	return nil
}

func (r *reading) confirm(ctx context.Context) error {
	return failed("Checkpointed", r.input.Checkpointed(ctx, r.epoch))
}
