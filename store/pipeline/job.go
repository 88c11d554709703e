package pipeline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rangestore/rangestore/store/client"
)

const (
	// idleIntervals is how many barrier intervals pass between barriers while no
	// changes flow. A checkpoint is itself a write, which moves a span input on,
	// so a barrier for every such move would never let the store rest.
	idleIntervals = 30
	// stopTimeout is the deadline of each plugin's Stop.
	stopTimeout = 10 * time.Second
)

// job drives the plugins under one lease, from Start to Stop, on one goroutine.
type job struct {
	opts  Options
	lease *client.Lease
	// stages holds the inputs and then the outputs, each in the order of names.
	stages, inputs, outputs []*stage
	feed                    feed

	stored    state
	storedAt  time.Time
	watermark time.Time // the last that outputs were given
	// dirty says that changes were read since the last barrier, and progressed that
	// a barrier has covered some.
	dirty, progressed bool
}

func newJob(opts Options, lease *client.Lease, s state) *job {
	j := &job{opts: opts, lease: lease, stored: s, storedAt: time.Now(), watermark: s.Watermark}
	for _, name := range slices.Sorted(maps.Keys(opts.Inputs)) {
		p := opts.Inputs[name]
		j.inputs = append(j.inputs, &stage{plugin: p, input: p, name: name, label: fmt.Sprintf("input %q", name), log: opts.Logger.With("input", name)})
	}
	for _, name := range slices.Sorted(maps.Keys(opts.Outputs)) {
		p := opts.Outputs[name]
		j.outputs = append(j.outputs, &stage{plugin: p, output: p, name: name, label: fmt.Sprintf("output %q", name), log: opts.Logger.With("output", name)})
	}
	j.stages = slices.Concat(j.inputs, j.outputs)
	j.feed = feed{opts: opts, unfinished: slices.Clone(j.inputs)}
	return j
}

// run returns nil once the job has completed. It stops what it started, last first.
func (j *job) run(ctx context.Context) error {
	var started []*stage
	err := j.each("Start", func(s *stage) error {
		err := s.plugin.Start(ctx, Env{Pipeline: j.opts.Name, Name: s.name, ID: j.stored.ID, Logger: s.log})
		if err == nil {
			started = append(started, s)
		}
		return err
	})
	if err == nil {
		err = contain(j.opts.Logger, func() error { return j.flow(ctx) }) // for SpanReader and SpanWriter
	}
	var unstopped error
	for _, s := range slices.Backward(started) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		unstopped = errors.Join(unstopped, s.call("Stop", func() error { return s.plugin.Stop(ctx) }))
		cancel()
	}
	if err == nil && unstopped != nil {
		return Permanent(fmt.Errorf("it has completed, but: %w", unstopped))
	}
	return errors.Join(err, unstopped)
}

func (j *job) each(method string, f func(*stage) error) error {
	for _, s := range j.stages {
		if err := s.call(method, func() error { return f(s) }); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) recover(ctx context.Context) error {
	err := j.each("Recover", func(s *stage) error {
		return s.plugin.Recover(ctx, j.lease.Fence().Epoch, j.stored.checkpoints(s)[s.name])
	})
	if err == nil {
		err = checkLoop(j.opts.Inputs, j.opts.Outputs)
	}
	if err != nil || j.stored.Epoch != 0 {
		return err
	}
	// A new pipeline stores what it reads and writes before any item moves. Otherwise
	// an output could hold positions of one source, and be resumed with another.
	return j.barrier(ctx, false)
}

// checkpoints returns the map that has the checkpoint of the stage.
func (s state) checkpoints(of *stage) map[string][]byte {
	if of.input != nil {
		return s.Inputs
	}
	return s.Outputs
}

func (j *job) flow(ctx context.Context) error {
	if err := j.recover(ctx); err != nil {
		return err
	}
	// A recovery is soon followed by a barrier, which brings List up to date.
	for intervals := 1; len(j.feed.unfinished) > 0; {
		if err := j.move(ctx); err != nil {
			return err
		}
		if j.dirty {
			intervals = 1
		}
		if j.feed.midRun || time.Since(j.storedAt)/time.Duration(intervals) < j.opts.BarrierInterval {
			continue
		}
		if err := j.barrier(ctx, false); err != nil {
			return err
		}
		intervals = idleIntervals
	}
	return j.finish(ctx)
}

// move takes one batch from the inputs to the outputs.
func (j *job) move(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	next, err := j.feed.next(ctx)
	if err != nil {
		return err
	}
	j.dirty = j.dirty || next.changed
	batch := Batch{Items: next.items, Watermark: j.watermark}
	if !j.feed.midRun {
		if reached, err := watermarkOf(ctx, j.inputs); err != nil {
			return err
		} else if reached.After(j.watermark) {
			batch.Watermark = reached
		}
	}
	if len(batch.Items) == 0 && batch.Watermark.Equal(j.watermark) {
		return nil
	}
	j.watermark = batch.Watermark
	if err := untilAll(ctx, j.outputs, "PrepareBatch", func(s *stage) (bool, error) { return s.output.PrepareBatch(ctx, batch) }); err != nil {
		return err
	}
	return untilAll(ctx, j.outputs, "WriteBatch", func(s *stage) (bool, error) { return s.output.WriteBatch(ctx, batch) })
}

// finish waits for the outputs once the inputs have completed. Barriers go on
// meanwhile, since an output may have nothing left only after one.
func (j *job) finish(ctx context.Context) error {
	for {
		completed := true
		for _, s := range j.outputs {
			done, err := ask(s, "Completed", func() (bool, error) { return s.plugin.Completed(ctx) })
			if err != nil {
				return err
			}
			completed = completed && done
		}
		var err error
		switch {
		case completed:
			return j.barrier(ctx, true)
		case j.dirty || time.Since(j.storedAt) >= j.opts.BarrierInterval:
			err = j.barrier(ctx, false)
		default:
			err = sleep(ctx, maxRepeatPause)
		}
		if err != nil {
			return err
		}
	}
}

// barrier ends an epoch.
func (j *job) barrier(ctx context.Context, completed bool) error {
	// Each stored epoch takes an LSN, so epochs never overtake LSNs, and a new lease's
	// is above all that were ever begun: also those lost to a crash or a restore.
	epoch := max(j.stored.Epoch+1, j.lease.Fence().Epoch)
	if err := untilAll(ctx, j.stages, "Synced", func(s *stage) (bool, error) { return s.plugin.Synced(ctx, epoch) }); err != nil {
		return err
	}
	next := state{
		ID: j.stored.ID, Description: j.opts.Description,
		Epoch: epoch, Time: time.Now().UTC(), Watermark: j.watermark.UTC(), Completed: completed,
		Inputs: map[string][]byte{}, Outputs: map[string][]byte{},
	}
	err := j.each("Checkpoint", func(s *stage) (err error) {
		next.checkpoints(s)[s.name], err = s.plugin.Checkpoint(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if err := next.store(ctx, j.lease, j.opts.Name, holdOps(j.opts.Name, j.opts.Inputs)...); err != nil {
		return err
	}
	if err := j.each("Checkpointed", func(s *stage) error { return s.plugin.Checkpointed(ctx, epoch) }); err != nil {
		return err
	}
	j.stored, j.storedAt = next, time.Now()
	j.dirty, j.progressed = false, j.progressed || j.dirty
	return nil
}
