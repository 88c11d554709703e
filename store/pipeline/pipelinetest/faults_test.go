package pipelinetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/store/pipeline"
)

// fault is a mistake that is planted in one of the plugins below.
type fault string

// fake has the methods in which no fault is planted.
type fake struct{ fault fault }

func (fake) Start(context.Context, pipeline.Env) error                  { return nil }
func (fake) Synced(context.Context, uint64) (bool, error)               { return true, nil }
func (fake) PrepareBatch(context.Context, pipeline.Batch) (bool, error) { return true, nil }

func (f fake) decode(checkpoint []byte) (int, error) {
	n, err := strconv.Atoi(string(checkpoint))
	if checkpoint == nil || f.fault == "takes any checkpoint" {
		return n, nil
	}
	return n, pipeline.Permanent(err)
}

// sliceInput reads a slice.
type sliceInput struct {
	fake
	source       *[]pipeline.Change
	next, calls  int
	base, polled uint64
	recovered    bool
}

func (in *sliceInput) Checkpointed(context.Context, uint64) error { return nil }

func (in *sliceInput) Stop(context.Context) error {
	if in.fault == "Stop needs Recover" && !in.recovered {
		return errors.New("not open")
	}
	return nil
}

func (in *sliceInput) Recover(_ context.Context, version uint64, checkpoint []byte) (err error) {
	in.recovered = true
	in.next, err = in.decode(checkpoint)
	switch {
	case in.fault == "repeats one":
		in.next = max(in.next-1, 0)
	case in.fault == "skips one" && checkpoint != nil:
		in.next++
	case in.fault == "positions shift":
		in.base = version
	}
	return err
}

func (in *sliceInput) Poll(context.Context, time.Duration) (pipeline.Item, bool, error) {
	if in.next >= len(*in.source) {
		return pipeline.Item{}, false, nil
	}
	in.next++
	in.polled++
	item := pipeline.Item{Position: in.base + uint64(in.next), Changes: (*in.source)[in.next-1 : in.next]}
	if in.fault == "positions restart" {
		item.Position = in.polled
	}
	return item, true, nil
}

func (in *sliceInput) Checkpoint(context.Context) ([]byte, error) {
	if in.fault == "Checkpoint counts" {
		in.calls++
	}
	return fmt.Appendf(nil, "%s%d", strings.Repeat("0", in.calls), in.next), nil
}

func (in *sliceInput) Completed(context.Context) (bool, error) {
	return in.next >= len(*in.source) || in.fault == "completes early" && in.next > 2, nil
}

// ledger is a sink that takes both kinds of output.
type ledger struct {
	changes           []pipeline.Change
	position, version uint64
	staged            map[int][]pipeline.Change // by the length that changes will have with them
}

// txnOutput commits each whole item with its position.
type txnOutput struct {
	fake
	sink    *ledger
	version uint64
	run     []pipeline.Change
}

func (o *txnOutput) Stop(context.Context) error                 { return nil }
func (o *txnOutput) Checkpoint(context.Context) ([]byte, error) { return []byte("0"), nil }
func (o *txnOutput) Checkpointed(context.Context, uint64) error { return nil }
func (o *txnOutput) Completed(context.Context) (bool, error)    { return true, nil }

func (o *txnOutput) Recover(_ context.Context, version uint64, checkpoint []byte) error {
	if o.fault == "claims backwards" || version > o.sink.version {
		o.sink.version = version
	}
	if o.fault != "keeps its run" {
		o.run = nil
	}
	o.version = version
	_, err := o.decode(checkpoint)
	return err
}

func (o *txnOutput) WriteBatch(_ context.Context, batch pipeline.Batch) (bool, error) {
	if o.version != o.sink.version && o.fault != "is not fenced" {
		return false, errors.New("deposed")
	}
	for _, item := range batch.Items {
		if item.Position > o.sink.position || o.fault == "skips nothing" {
			o.run = append(o.run, item.Changes...)
		}
		if !item.Partial || o.fault == "shows half a run" {
			o.sink.changes, o.run = append(o.sink.changes, o.run...), nil
			o.sink.position = max(o.sink.position, item.Position)
		}
	}
	return true, nil
}

// stagingOutput stages at a barrier, and publishes after it.
type stagingOutput struct {
	fake
	sink    *ledger
	count   int
	pending []pipeline.Change
}

func (o *stagingOutput) Completed(context.Context) (bool, error) { return true, nil }

func (o *stagingOutput) publish() {
	if o.count > len(o.sink.changes) || o.fault == "publishes twice" {
		o.sink.changes = append(o.sink.changes, o.sink.staged[o.count]...)
	}
}

func (o *stagingOutput) Stop(context.Context) error {
	if o.fault == "Stop flushes" {
		o.sink.changes = append(o.sink.changes, o.pending...)
	}
	return nil
}

func (o *stagingOutput) Recover(_ context.Context, _ uint64, checkpoint []byte) (err error) {
	o.pending = nil
	if o.count, err = o.decode(checkpoint); o.fault != "Recover does not finish" {
		o.publish()
	}
	if o.fault == "sweeps everything" {
		clear(o.sink.staged)
	}
	return err
}

func (o *stagingOutput) WriteBatch(_ context.Context, batch pipeline.Batch) (bool, error) {
	for _, item := range batch.Items {
		o.pending = append(o.pending, item.Changes...)
	}
	return true, nil
}

func (o *stagingOutput) Synced(context.Context, uint64) (bool, error) {
	if len(o.pending) > 0 {
		o.count += len(o.pending)
		o.sink.staged[o.count], o.pending = o.pending, nil
	}
	return true, nil
}

func (o *stagingOutput) Checkpoint(context.Context) ([]byte, error) {
	if o.fault == "Checkpoint publishes" {
		o.publish()
	}
	return fmt.Append(nil, o.count), nil
}

func (o *stagingOutput) Checkpointed(context.Context, uint64) error {
	o.publish()
	return nil
}

// expectFindings plays every scenario with each fault, and wants the given words
// among the failures. With no fault, it wants no failure.
func expectFindings[T Source | Sink](t *testing.T, scenarios []scenario[T], setup func(fault) T, findings map[fault]string) {
	t.Helper()
	play := func(f fault) (all error) {
		for _, s := range scenarios {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			all = errors.Join(all, s.play(ctx, setup(f)))
			cancel()
		}
		return all
	}
	if err := play(""); err != nil {
		t.Errorf("with no fault: %v", err)
	}
	for f, want := range findings {
		if err := play(f); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", f, err, want)
		}
	}
}

func sinkOf(output func(fake, *ledger) pipeline.Output) func(fault) Sink {
	return func(f fault) Sink {
		l := &ledger{staged: map[int][]pipeline.Change{}}
		return Sink{
			New:  func() (pipeline.Output, error) { return output(fake{f}, l), nil },
			Read: func() ([]pipeline.Change, error) { return slices.Clone(l.changes), nil },
			Log:  true,
		}
	}
}

func TestFaultyInputsFail(t *testing.T) {
	expectFindings(t, inputScenarios(), func(f fault) Source {
		var changes []pipeline.Change
		return Source{
			New: func() (pipeline.Input, error) { return &sliceInput{fake: fake{f}, source: &changes}, nil },
			Append: func(key, value []byte) error {
				changes = append(changes, pipeline.Change{Key: key, Value: value})
				return nil
			},
			Bounded: true,
		}
	}, map[fault]string{
		"repeats one":          "lost, repeated or altered",
		"skips one":            "lost, repeated or altered",
		"positions shift":      "read again has",
		"positions restart":    "does not rise",
		"Checkpoint counts":    "side effect",
		"completes early":      "true with more to come",
		"Stop needs Recover":   "Stop: not open",
		"takes any checkpoint": "must refuse",
	})
}

func TestFaultyTransactionalOutputsFail(t *testing.T) {
	expectFindings(t, outputScenarios(), sinkOf(func(f fake, l *ledger) pipeline.Output { return &txnOutput{fake: f, sink: l} }), map[fault]string{
		"skips nothing":    "not each of some whole items once",
		"shows half a run": "not each of some whole items once",
		"keeps its run":    "not each of some whole items once",
		"is not fenced":    "a deposed copy changed the sink",
		"claims backwards": "a deposed copy changed the sink",
	})
}

func TestFaultyStagingOutputsFail(t *testing.T) {
	expectFindings(t, outputScenarios(), sinkOf(func(f fake, l *ledger) pipeline.Output { return &stagingOutput{fake: f, sink: l} }), map[fault]string{
		"publishes twice":         "not each of some whole items once",
		"Stop flushes":            "Stop changed the sink",
		"Checkpoint publishes":    "Checkpoint changed the sink",
		"Recover does not finish": "after Recover: the sink shows",
		"sweeps everything":       "after a deposed copy recovered",
	})
}
