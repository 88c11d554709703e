package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rangestore/rangestore/store/pipeline"
)

// deposedPatience is how long a deposed copy is given to do harm.
const deposedPatience = time.Second

// Sink is an empty sink, and the output that writes to it.
type Sink struct {
	// New returns an output that has not been started. It must be a pointer.
	// Several may be open at once, of which all but one have been deposed.
	New func() (pipeline.Output, error)
	// Read returns what a reader of the sink sees now. It is called between any two
	// calls to an output, so it must not wait for one. ModLSN is not compared.
	Read func() ([]pipeline.Change, error)
	// Prefix begins every key. Values are JSON text.
	Prefix string
	// Log says that Read returns every put and delete, in order. Otherwise the sink
	// is a mirror, and Read returns the keys that it holds, in any order.
	Log bool
}

func (s Sink) describe(changes []pipeline.Change) []string {
	lines := describe(changes)
	if !s.Log {
		slices.Sort(lines)
	}
	return lines
}

// TestOutput checks an output, calling setup for a new sink in each subtest:
//   - After a failure at any step, the sink ends with every change once.
//   - A reader sees only whole items and whole runs, and the sink never goes back.
//   - What a stored checkpoint covers is published after Checkpointed or Recover.
//   - A deposed copy publishes nothing new, and does its successor no harm.
//   - Checkpoint changes nothing, and another plugin's checkpoint is refused.
//   - Stop publishes nothing, may follow Start at once, and Start may follow Stop.
func TestOutput(t *testing.T, setup func(*testing.T) Sink) {
	t.Helper()
	playAll(t, outputScenarios(), setup)
}

func outputScenarios() []scenario[Sink] {
	var scenarios []scenario[Sink]
	add := func(name string, play func(*writing, context.Context) error) {
		scenarios = append(scenarios, scenario[Sink]{name, func(ctx context.Context, sink Sink) (err error) {
			w := &writing{job: newJob("out"), sink: sink, items: outputItems(sink.Prefix)}
			defer w.finish(ctx, &err)
			if w.output, err = sink.New(); err != nil {
				return err
			}
			return play(w, ctx)
		}})
	}
	add("Stop without more", func(w *writing, ctx context.Context) error {
		if err := w.stopEarly(ctx, w.output); err != nil {
			return err
		}
		return w.play(ctx, thirdVersion, firstStory())
	})
	story := firstStory()
	for i, step := range story {
		add(fmt.Sprintf("failure after step %d, %s", i+1, step.action), func(w *writing, ctx context.Context) error {
			return w.fail(ctx, story[:i+1])
		})
	}
	for i, step := range story {
		// Between barriers a copy may hold a lock, which only its death frees.
		if step.action != prepare && step.action != write {
			add(fmt.Sprintf("deposed after step %d, %s", i+1, step.action), func(w *writing, ctx context.Context) error {
				return w.depose(ctx, story[:i+1])
			})
		}
	}
	return scenarios
}

// writing is a job with one output.
type writing struct {
	job
	sink   Sink
	output pipeline.Output
	items  []pipeline.Item

	// Each counts items from the first. Invariant: due <= shown <= offered.
	written int // by the present copy
	kept    int // under the stored checkpoint
	due     int // which must have been published
	shown   int // which the sink was last seen to hold
	offered int // to any copy
}

// fail stops the output after steps. It then recovers twice from the same
// checkpoint: once as the same value, and once as a new process would.
func (w *writing) fail(ctx context.Context, steps []outputStep) (err error) {
	stop := func() error { return w.stop(ctx, w.output) }
	if err := w.play(ctx, firstVersion, steps); err != nil {
		return err
	}
	if err := w.unchangedBy("Stop", stop); err != nil {
		return err
	}
	if err := errors.Join(w.play(ctx, secondVersion, nil), stop()); err != nil {
		return failed("at recovery", err)
	}
	// Most outputs are after PrepareBatch as they were before it. So those steps
	// are free to test a value that goes on, and must forget what was in flight.
	if steps[len(steps)-1].action != prepare {
		if w.output, err = w.sink.New(); err != nil {
			return err
		}
	}
	return failed("after recovery", w.play(ctx, thirdVersion, secondStory()))
}

// depose leaves the output open after steps, and has it write on once a successor
// has recovered. Another copy was paused between taking the lease and calling
// Recover, and wakes when the successor is in the middle of a barrier.
func (w *writing) depose(ctx context.Context, steps []outputStep) (err error) {
	if err := w.play(ctx, firstVersion, steps); err != nil {
		return err
	}
	old, oldEpoch, oldCheckpoint := w.output, w.epoch, w.stored
	if w.output, err = w.sink.New(); err != nil {
		return err
	}
	if err := w.play(ctx, thirdVersion, nil); err != nil {
		return failed("beside a deposed copy", err)
	}
	if err := w.haunt(ctx, old, func(ctx context.Context) error {
		if steps[len(steps)-1].action == store {
			return old.Checkpointed(ctx, oldEpoch)
		}
		return nil
	}); err != nil {
		return err
	}

	rest := outputStory([]int{itemCount})
	stored := slices.Index(rest, outputStep{action: store})
	if err := w.follow(ctx, rest[:stored]); err != nil {
		return failed("after a deposed copy wrote", err)
	}
	late, err := w.sink.New()
	if err != nil {
		return err
	}
	if err := w.haunt(ctx, late, func(ctx context.Context) error { return w.resume(ctx, late, secondVersion, oldCheckpoint) }); err != nil {
		return err
	}
	return failed("after a deposed copy recovered", w.follow(ctx, rest[stored:]))
}

// haunt has a deposed copy wake, and go on until a call fails or its checkpoint
// would be fenced. Any error is allowed; a change to the sink is not.
func (w *writing) haunt(ctx context.Context, deposed pipeline.Output, wake func(context.Context) error) error {
	change := pipeline.Change{Key: []byte(w.sink.Prefix + "deposed"), Value: []byte("0"), ModLSN: 99}
	batch := pipeline.Batch{Items: []pipeline.Item{{Input: "in", Position: 99, Changes: []pipeline.Change{change}}}}
	return w.unchangedBy("a deposed copy", func() error {
		brief, cancel := context.WithTimeout(ctx, deposedPatience)
		defer cancel()
		if wake(brief) == nil &&
			until(brief, "", func() (bool, error) { return deposed.PrepareBatch(brief, batch) }) == nil &&
			until(brief, "", func() (bool, error) { return deposed.WriteBatch(brief, batch) }) == nil &&
			until(brief, "", func() (bool, error) { return deposed.Synced(brief, w.epoch+1) }) == nil {
			_, _ = deposed.Checkpoint(brief)
		}
		_ = w.stop(ctx, deposed)
		return nil
	})
}

// play recovers the output from the stored checkpoint, and takes it through steps.
func (w *writing) play(ctx context.Context, replicaVersion uint64, steps []outputStep) error {
	if err := w.resume(ctx, w.output, replicaVersion, w.stored); err != nil {
		return err
	}
	w.written, w.due = w.kept, w.kept
	if err := w.check(); err != nil {
		return failed("after Recover", err)
	}
	return w.follow(ctx, steps)
}

func (w *writing) follow(ctx context.Context, steps []outputStep) error {
	for _, step := range steps {
		if err := w.step(ctx, step); err != nil {
			return err
		}
		if err := w.check(); err != nil {
			return failed("after "+string(step.action), err)
		}
	}
	return nil
}

func (w *writing) step(ctx context.Context, step outputStep) error {
	end := max(step.end, w.written)
	batch := pipeline.Batch{Items: w.items[w.written:end:end]}
	if end > 0 {
		batch.Watermark = w.items[end-1].Time
	}
	switch step.action {
	case prepare:
		return until(ctx, "PrepareBatch", func() (bool, error) { return w.output.PrepareBatch(ctx, batch) })
	case write:
		w.written, w.offered = end, max(w.offered, end)
		return until(ctx, "WriteBatch", func() (bool, error) { return w.output.WriteBatch(ctx, batch) })
	case checkpoint:
		if err := w.sync(ctx, w.output); err != nil {
			return err
		}
		return w.unchangedBy("Checkpoint", func() error { return w.checkpoint(ctx, w.output) })
	case store:
		w.stored, w.kept = w.taken, w.written
	case confirm:
		w.due = w.kept
		if err := w.output.Checkpointed(ctx, w.epoch); err != nil || w.written < itemCount {
			return failed("Checkpointed", err)
		}
		return until(ctx, "Completed", func() (bool, error) { return w.output.Completed(ctx) })
	}
	return nil
}

func (w *writing) look() ([]string, error) {
	changes, err := w.sink.Read()
	return w.sink.describe(changes), failed("Sink.Read", err)
}

func (w *writing) unchangedBy(who string, act func() error) error {
	before, err := w.look()
	if err := errors.Join(err, act()); err != nil {
		return err
	}
	after, err := w.look()
	if err == nil && !slices.Equal(before, after) {
		return fmt.Errorf("%s changed the sink from %s to %s", who, before, after)
	}
	return err
}

// check finds how many items the sink holds.
func (w *writing) check() error {
	got, err := w.look()
	if err != nil {
		return err
	}
	for n := range w.offered + 1 {
		if n > 0 && w.items[n-1].Partial || !slices.Equal(got, contents(w.items[:n], w.sink)) {
			continue
		}
		if n < w.shown {
			return fmt.Errorf("the sink went back from %d items to %d", w.shown, n)
		}
		if n < w.due {
			return fmt.Errorf("the sink shows %d items, and the stored checkpoint covers %d", n, w.due)
		}
		w.shown = n
		return nil
	}
	return fmt.Errorf("the sink shows %s, which is not each of some whole items once; all %d written so far would give %s",
		got, w.offered, contents(w.items[:w.offered], w.sink))
}
