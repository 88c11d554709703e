// Package pipelinetest checks that a plugin keeps the protocol of package pipeline.
// [TestInput] and [TestOutput] stand in for the runtime, so they need no cluster.
// They play a short story many times, and break it off at another step each time.
//
// A failure is played by calling Stop, or by leaving the old copy open beside its
// successor. So the suite cannot tell whether what a plugin wrote would outlast a
// power cut.
package pipelinetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/store/pipeline"
)

const (
	// patience bounds one scenario.
	patience = 30 * time.Second
	// pause is the timeout of a poll, and the wait before an unfinished call is repeated.
	pause = 2 * time.Millisecond
)

// Replica versions, in the order in which their leases were granted.
const (
	firstVersion uint64 = 10 * (iota + 1)
	secondVersion
	thirdVersion
)

// scenario is one test of a fresh source or sink.
type scenario[T Source | Sink] struct {
	name string
	play func(context.Context, T) error
}

func playAll[T Source | Sink](t *testing.T, scenarios []scenario[T], setup func(*testing.T) T) {
	t.Helper()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			subject := setup(t)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := s.play(ctx, subject); err != nil {
				t.Error(err)
			}
		})
	}
}

// plugin is what inputs and outputs have in common.
type plugin interface {
	pipeline.Plugin
	pipeline.Checkpointed
	pipeline.BarrierSynchronization
}

// job is what the runtime would keep of one pipeline.
type job struct {
	env     pipeline.Env
	epoch   uint64
	taken   []byte // the checkpoint of epoch
	stored  []byte
	running map[plugin]bool
}

func newJob(name string) job {
	env := pipeline.Env{Pipeline: "conformance", Name: name, ID: rand.Text(), Logger: hclog.NewNullLogger()}
	return job{env: env, epoch: firstVersion, running: map[plugin]bool{}}
}

func (j *job) start(ctx context.Context, p plugin) error {
	if err := p.Start(ctx, j.env); err != nil {
		return failed("Start", err)
	}
	j.running[p] = true
	return nil
}

func (j *job) resume(ctx context.Context, p plugin, replicaVersion uint64, checkpoint []byte) error {
	if err := j.start(ctx, p); err != nil {
		return err
	}
	return failed("Recover", p.Recover(ctx, replicaVersion, bytes.Clone(checkpoint)))
}

// stop stops p, if it is running.
func (j *job) stop(ctx context.Context, p plugin) error {
	if !j.running[p] {
		return nil
	}
	delete(j.running, p)
	return failed("Stop", p.Stop(ctx))
}

// finish stops whatever a scenario left running, even if it ran out of time.
func (j *job) finish(ctx context.Context, err *error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for p := range j.running {
		*err = errors.Join(*err, j.stop(ctx, p))
	}
}

// sync begins a barrier.
func (j *job) sync(ctx context.Context, p plugin) error {
	j.epoch++
	return until(ctx, "Synced", func() (bool, error) { return p.Synced(ctx, j.epoch) })
}

// checkpoint takes p's checkpoint twice, and does not store it.
func (j *job) checkpoint(ctx context.Context, p plugin) error {
	first, err := p.Checkpoint(ctx)
	if err != nil {
		return failed("Checkpoint", err)
	}
	j.taken = bytes.Clone(first)
	second, err := p.Checkpoint(ctx)
	if err == nil && !bytes.Equal(j.taken, second) {
		err = fmt.Errorf("it has a side effect: it gave %q, and then %q", j.taken, second)
	}
	return failed("Checkpoint", err)
}

// stopEarly stops p after Start, after a Recover that must fail, and after one
// that must not. The runtime starts the same value again after each Stop.
func (j *job) stopEarly(ctx context.Context, p plugin) error {
	if err := errors.Join(j.start(ctx, p), j.stop(ctx, p)); err != nil {
		return err
	}
	if err := j.start(ctx, p); err != nil {
		return err
	}
	if err := p.Recover(ctx, firstVersion, []byte("\xffnot a checkpoint")); !pipeline.IsPermanent(err) {
		return errors.Join(errors.New("Recover must refuse the checkpoint of another plugin with a Permanent error"), err)
	}
	if err := j.stop(ctx, p); err != nil {
		return err
	}
	return errors.Join(j.resume(ctx, p, secondVersion, nil), j.stop(ctx, p))
}

// until repeats a call until it reports that it has finished.
func until(ctx context.Context, method string, call func() (bool, error)) error {
	for {
		if done, err := call(); done || err != nil {
			return failed(method, err)
		}
		select {
		case <-ctx.Done():
			return failed(method, fmt.Errorf("it never reported true: %w", ctx.Err()))
		case <-time.After(pause):
		}
	}
}

func failed(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", what, err)
}

// describe gives changes a form that can be compared, sorted and printed.
func describe(changes []pipeline.Change) []string {
	var lines []string
	for _, c := range changes {
		if c.Deleted {
			lines = append(lines, fmt.Sprintf("%q deleted", c.Key))
		} else {
			lines = append(lines, fmt.Sprintf("%q=%q", c.Key, c.Value))
		}
	}
	return lines
}
