package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

const patience = 30 * time.Second

// script sees every call to the plugins of one copy, as "name.Method".
type script struct {
	// before, if set, may fail the nth such call, counted from 1, or act during it.
	before func(ctx context.Context, call string, n int) error

	mu     sync.Mutex
	calls  []string
	counts map[string]int
}

func (s *script) count(call string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[call]
}

// actor is what the scripted plugins share.
type actor struct {
	script *script
	env    pipeline.Env
	// running counts the Starts that succeeded, less the Stops.
	running int
	// versions, synced and stored are the arguments of Recover, Synced and Checkpointed.
	versions, synced, stored []uint64
	// stalls is how often more a method answers false.
	stalls map[string]int
}

func (a *actor) at(ctx context.Context, method string) error {
	s, call := a.script, a.env.Name+"."+method
	s.mu.Lock()
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	s.calls = append(s.calls, call)
	s.counts[call]++
	n := s.counts[call]
	s.mu.Unlock()
	if s.before == nil {
		return nil
	}
	return s.before(ctx, call, n)
}

func (a *actor) answer(ctx context.Context, method string) (bool, error) {
	if err := a.at(ctx, method); err != nil || a.stalls[method] == 0 {
		return err == nil, err
	}
	a.stalls[method]--
	return false, nil
}

func (a *actor) Start(ctx context.Context, env pipeline.Env) error {
	a.env = env
	err := a.at(ctx, "Start")
	if err == nil {
		a.running++
	}
	return err
}

func (a *actor) Stop(ctx context.Context) error {
	a.running--
	if err := a.at(ctx, "Stop"); err != nil {
		return err
	}
	return ctx.Err()
}

func (a *actor) Synced(ctx context.Context, epoch uint64) (bool, error) {
	done, err := a.answer(ctx, "Synced")
	if done {
		a.synced = append(a.synced, epoch)
	}
	return done, err
}

func (a *actor) Checkpointed(ctx context.Context, epoch uint64) error {
	a.stored = append(a.stored, epoch)
	return a.at(ctx, "Checkpointed")
}

// source yields the positions from 1 to last. Its clock is its watermark, in seconds.
type source struct {
	actor
	last, clock atomic.Int64
	streaming   atomic.Bool
	shape       func(*pipeline.Item) // optional
	position    int64
}

func newSource(s *script, last int64) *source {
	in := &source{actor: actor{script: s}}
	in.last.Store(last)
	return in
}

func newStream(s *script, last int64) *source {
	in := newSource(s, last)
	in.streaming.Store(true)
	return in
}

func (s *source) Poll(ctx context.Context, _ time.Duration) (pipeline.Item, bool, error) {
	if err := s.at(ctx, "Poll"); err != nil || s.position >= s.last.Load() {
		return pipeline.Item{}, false, err
	}
	s.position++
	item := pipeline.Item{Position: uint64(s.position), Changes: []pipeline.Change{{Key: strconv.AppendInt(nil, s.position, 10)}}}
	if s.shape != nil {
		s.shape(&item)
	}
	return item, true, nil
}

func (s *source) Recover(ctx context.Context, version uint64, checkpoint []byte) (err error) {
	s.versions, s.position = append(s.versions, version), 0
	if err = s.at(ctx, "Recover"); err == nil && checkpoint != nil {
		s.position, err = strconv.ParseInt(string(checkpoint), 10, 64)
	}
	return err
}

func (s *source) Checkpoint(ctx context.Context) ([]byte, error) {
	return strconv.AppendInt(nil, s.position, 10), s.at(ctx, "Checkpoint")
}

func (s *source) Completed(ctx context.Context) (bool, error) {
	return !s.streaming.Load() && s.position >= s.last.Load(), s.at(ctx, "Completed")
}

func (s *source) Watermark(ctx context.Context) (time.Time, error) {
	if err := s.at(ctx, "Watermark"); err != nil || s.clock.Load() == 0 {
		return time.Time{}, err
	}
	return time.Unix(s.clock.Load(), 0), nil
}

// ledger is an outside system. It skips nothing by position, so it shows each
// record once only if the runtime keeps its side of the protocol.
type ledger struct {
	mu        sync.Mutex
	records   []string
	published map[uint64]bool // by epoch
}

func (l *ledger) publish(s staged) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.published == nil {
		l.published = map[uint64]bool{}
	}
	if !l.published[s.Epoch] {
		l.published[s.Epoch], l.records = true, append(l.records, s.Records...)
	}
}

func (l *ledger) read() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.records)
}

type staged struct {
	Epoch   uint64
	Records []string
}

// sink stages records in its checkpoint, and publishes them once that is stored.
type sink struct {
	actor
	*ledger
	staged  staged
	batches []pipeline.Batch
	// written and watermark, in seconds, may be read while it runs.
	written, watermark atomic.Int64
}

func newSink(s *script) *sink { return &sink{actor: actor{script: s}, ledger: new(ledger)} }

func (s *sink) PrepareBatch(ctx context.Context, _ pipeline.Batch) (bool, error) {
	return s.answer(ctx, "PrepareBatch")
}

func (s *sink) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	if done, err := s.answer(ctx, "WriteBatch"); !done {
		return false, err
	}
	for _, item := range batch.Items {
		for _, c := range item.Changes {
			s.staged.Records = append(s.staged.Records, item.Input+string(c.Key))
		}
	}
	s.batches = append(s.batches, batch)
	s.written.Add(int64(len(batch.Items)))
	s.watermark.Store(max(batch.Watermark.Unix(), 0))
	return true, nil
}

func (s *sink) Synced(ctx context.Context, epoch uint64) (bool, error) {
	s.staged.Epoch = epoch
	return s.actor.Synced(ctx, epoch)
}

func (s *sink) Checkpoint(ctx context.Context) ([]byte, error) {
	if err := s.at(ctx, "Checkpoint"); err != nil {
		return nil, err
	}
	return json.Marshal(s.staged)
}

func (s *sink) Checkpointed(ctx context.Context, epoch uint64) error {
	if err := s.actor.Checkpointed(ctx, epoch); err != nil {
		return err
	}
	s.publish(s.staged)
	s.staged = staged{}
	return nil
}

func (s *sink) Recover(ctx context.Context, version uint64, checkpoint []byte) error {
	s.versions, s.staged = append(s.versions, version), staged{}
	if err := s.at(ctx, "Recover"); err != nil || checkpoint == nil {
		return err
	}
	var last staged
	err := json.Unmarshal(checkpoint, &last)
	s.publish(last)
	return err
}

func (s *sink) Completed(ctx context.Context) (bool, error) { return s.answer(ctx, "Completed") }

// pair is a pipeline with the test's name, and a barrier after every batch.
func pair(t *testing.T, in pipeline.Input, out pipeline.Output) pipeline.Options {
	return pipeline.Options{
		Name: t.Name(), BarrierInterval: time.Nanosecond,
		Inputs: map[string]pipeline.Input{"in": in}, Outputs: map[string]pipeline.Output{"out": out},
	}
}

// start runs a copy. Wait returns its result, and cancel interrupts it.
func start(t *testing.T, c *client.Client, opts pipeline.Options) (wait func() error, cancel func()) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	result := make(chan error, 1)
	go func() { result <- pipeline.Run(ctx, c, opts) }()
	wait = sync.OnceValue(func() error { return <-result })
	t.Cleanup(func() { cancel(); _ = wait() })
	return wait, cancel
}

func run(t *testing.T, c *client.Client, opts pipeline.Options) error {
	wait, _ := start(t, c, opts)
	return wait()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func status(t *testing.T, c *client.Client) pipeline.Status {
	t.Helper()
	list, err := pipeline.List(t.Context(), c, t.Name())
	check(t, err)
	if len(list) == 0 {
		return pipeline.Status{}
	}
	return list[0]
}

// wantOnce checks that the records of one input are those from 1 to n, in order.
func wantOnce(t *testing.T, l *ledger, input string, n int) {
	t.Helper()
	got := slices.DeleteFunc(l.read(), func(r string) bool { return r[0] != input[0] })
	var want []string
	for i := range n {
		want = append(want, fmt.Sprint(input, i+1))
	}
	if !slices.Equal(got, want) {
		t.Fatalf("published %d records, want each of %d once: %.300s", len(got), n, fmt.Sprint(got))
	}
}

func wantRising(t *testing.T, what string, numbers []uint64) {
	t.Helper()
	for i := 1; i < len(numbers); i++ {
		if numbers[i] <= numbers[i-1] {
			t.Fatalf("%s do not rise: %v", what, numbers)
		}
	}
}

func wantStopped(t *testing.T, in *source, out *sink) {
	t.Helper()
	if in.running != 0 || out.running != 0 {
		t.Fatalf("Starts less Stops: %d of the input, %d of the output", in.running, out.running)
	}
}
