package pipeline_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/storetest"
)

func TestOrderOfCalls(t *testing.T) {
	c, s := storetest.New(t, storetest.Options{}).Client(), new(script)
	in, out := newSource(s, 0), newSink(s)
	in.clock.Store(1) // makes one batch, however slow the machine
	out.stalls = map[string]int{"Synced": 2, "PrepareBatch": 1, "WriteBatch": 2, "Completed": 1}
	opts := pair(t, in, out)
	opts.BarrierInterval = time.Hour
	var seen []uint64
	s.before = func(ctx context.Context, call string, _ int) error {
		if call != "out.Checkpoint" && call != "in.Checkpointed" {
			return nil
		}
		list, err := pipeline.List(ctx, c, "")
		seen = append(seen, list[0].Epoch)
		return err
	}
	check(t, run(t, c, opts))
	const store = " in.Checkpoint out.Checkpoint in.Checkpointed out.Checkpointed "
	want := strings.Fields(`in.Start out.Start in.Recover out.Recover
		in.Synced out.Synced out.Synced out.Synced` + store + `
		in.Poll in.Completed in.Watermark
		out.PrepareBatch out.PrepareBatch out.WriteBatch out.WriteBatch out.WriteBatch
		out.Completed out.Completed
		in.Synced out.Synced` + store + `out.Stop in.Stop`)
	if !slices.Equal(s.calls, want) {
		t.Fatalf("calls:\n%v\nwant:\n%v", s.calls, want)
	}
	if want := []uint64{0, in.stored[0], in.stored[0], in.stored[1]}; !slices.Equal(seen, want) {
		t.Errorf("the store had epochs %v around the barriers, want %v", seen, want)
	}
	if env := out.env; env.Pipeline != t.Name() || env.ID == "" || env.ID != in.env.ID || env.Logger == nil {
		t.Errorf("Env is %+v", env)
	}
}

func TestFailureAtEveryStep(t *testing.T) {
	c, broken := storetest.New(t, storetest.Options{}).Client(), errors.New("broken")
	steps := strings.Fields(`in.Start out.Start in.Recover out.Recover in.Poll in.Transform in.Watermark in.Completed
		out.PrepareBatch out.WriteBatch in.Synced out.Synced in.Checkpoint out.Checkpoint
		in.Checkpointed out.Checkpointed out.Completed`)
	for _, step := range steps {
		for _, how := range []string{"error", "permanent", "panic", "cancel"} {
			t.Run(step+"/"+how, func(t *testing.T) {
				t.Parallel()
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				s := new(script)
				in, out := newSource(s, 5), newSink(s)
				in.shape = func(item *pipeline.Item) { item.Changes[0].Value = make([]byte, 2<<20) } // two to a batch
				opts := pair(t, in, out)
				opts.Transform = func(ctx context.Context, item pipeline.Item) ([]pipeline.Change, error) {
					return item.Changes, in.at(ctx, "Transform")
				}
				// A step that comes often fails once records are in flight.
				nth, failed := 2, false
				if strings.HasSuffix(step, "Start") || strings.HasSuffix(step, "Recover") || strings.HasSuffix(step, "Completed") {
					nth = 1
				}
				s.before = func(ctx context.Context, call string, n int) error {
					if call != step || n != nth {
						return nil
					}
					switch failed = true; how {
					case "permanent":
						return pipeline.Permanent(broken)
					case "panic":
						panic(broken)
					case "cancel":
						cancel()
						return ctx.Err()
					}
					return broken
				}
				err := pipeline.Run(ctx, c, opts)
				wantStopped(t, in, out)
				switch name, method, _ := strings.Cut(step, "."); how {
				case "error":
					check(t, err)
				case "cancel":
					if !errors.Is(err, context.Canceled) {
						t.Fatalf("Run returned %v", err)
					}
				default:
					if !pipeline.IsPermanent(err) || !strings.Contains(err.Error(), `"`+name+`": `+method) || !strings.Contains(status(t, c).Failure, "broken") {
						t.Fatalf("Run returned %v, and List %+v", err, status(t, c))
					}
				}
				if err != nil {
					check(t, run(t, c, opts))
				}
				if !failed {
					t.Fatal("the step was never reached")
				}
				wantStopped(t, in, out)
				wantOnce(t, out.ledger, "in", 5)
				wantRising(t, "replica versions", in.versions)
				wantRising(t, "epochs", in.synced)
				if st := status(t, c); !st.Completed || st.Running || st.Failure != "" || st.Epoch != slices.Max(out.stored) {
					t.Fatalf("List shows %+v", st)
				}
			})
		}
	}
}

func TestFailedStopStopsTheRest(t *testing.T) {
	s := &script{before: func(_ context.Context, call string, _ int) error {
		if call == "out.Stop" {
			panic("broken")
		}
		return nil
	}}
	in, out := newSource(s, 3), newSink(s)
	err := run(t, storetest.New(t, storetest.Options{}).Client(), pair(t, in, out))
	if err == nil || !strings.Contains(err.Error(), `has completed, but: output "out": Stop`) {
		t.Fatalf("Run returned %v", err)
	}
	wantStopped(t, in, out)
	wantOnce(t, out.ledger, "in", 3)
}

func TestFlow(t *testing.T) {
	c := storetest.New(t, storetest.Options{}).Client()

	t.Run("several inputs and outputs, transformed", func(t *testing.T) {
		s := new(script)
		a, b, x, y := newSource(s, 20_000), newStream(s, 10), newSink(s), newSink(s)
		opts := pair(t, nil, nil)
		opts.Inputs, opts.Outputs = map[string]pipeline.Input{"a": a, "b": b}, map[string]pipeline.Output{"x": x, "y": y}
		opts.Transform = func(_ context.Context, item pipeline.Item) ([]pipeline.Change, error) {
			if item.Input == "b" && item.Position > 7 {
				return nil, nil
			}
			return item.Changes, nil
		}
		wait, _ := start(t, c, opts)
		eventually(t, "every item", func() bool { return y.written.Load() == 20_010 })
		polls := s.count("b.Poll")
		eventually(t, "the stream to keep the job going", func() bool { return s.count("b.Poll") > polls+2 })
		b.streaming.Store(false)
		check(t, wait())
		for _, out := range []*sink{x, y} {
			wantOnce(t, out.ledger, "a", 20_000)
			wantOnce(t, out.ledger, "b", 7)
		}
		if x.batches[1].Items[0].Input != "b" {
			t.Error("a backlog starved the other input")
		}
		if n := len(x.batches); n > 1000 || slices.ContainsFunc(x.batches, func(b pipeline.Batch) bool { return len(b.Items) > 16384 }) {
			t.Errorf("the %d batches are too many, or one is too long", n)
		}
	})

	t.Run("a slow sink holds polling back", func(t *testing.T) {
		s := new(script)
		in, out := newStream(s, 1<<40), newSink(s)
		in.shape = func(item *pipeline.Item) { item.Changes[0].Value = make([]byte, 1<<20) }
		out.stalls = map[string]int{"WriteBatch": 1 << 30}
		wait, cancel := start(t, c, pair(t, in, out))
		eventually(t, "repeated writes", func() bool { return s.count("out.WriteBatch") > 20 })
		cancel()
		if err := wait(); !errors.Is(err, context.Canceled) || in.position > 4 {
			t.Fatalf("Run returned %v, with %d MiB polled", err, in.position)
		}
		wantStopped(t, in, out)
	})

	t.Run("nothing interrupts a partial run", func(t *testing.T) {
		s := new(script)
		a, b, out := newSource(s, 10_000), newSource(s, 10), newSink(s)
		a.shape = func(item *pipeline.Item) { item.Partial = item.Position < 10_000 }
		a.last.Store(5000)
		a.streaming.Store(true)
		opts := pair(t, nil, out)
		opts.Inputs = map[string]pipeline.Input{"a": a, "b": b}
		wait, _ := start(t, c, opts)
		eventually(t, "a lull in the run", func() bool { return s.count("a.Completed") > 2 })
		if s.count("b.Poll") != 0 || s.count("out.Synced") != 1 || out.written.Load() != 5000 {
			t.Fatalf("in mid-run: %d other polls, %d barriers, %d items", s.count("b.Poll"), s.count("out.Synced"), out.written.Load())
		}
		a.last.Store(10_000)
		a.streaming.Store(false)
		check(t, wait())
		wantOnce(t, out.ledger, "a", 10_000)
		wantOnce(t, out.ledger, "b", 10)
	})

	t.Run("a lone item waits for no batch or barrier", func(t *testing.T) {
		s := new(script)
		in, out := newStream(s, 1), newSink(s)
		opts := pair(t, in, out)
		opts.BarrierInterval = time.Hour
		start(t, c, opts)
		eventually(t, "the item", func() bool { return out.written.Load() == 1 })
	})

	t.Run("an idle pipeline rarely checkpoints", func(t *testing.T) {
		s := new(script)
		in, out := newStream(s, 0), newSink(s)
		in.shape = func(item *pipeline.Item) { item.Changes = nil }
		var times []time.Time
		s.before = func(_ context.Context, call string, _ int) error {
			if call == "in.Checkpointed" {
				times = append(times, time.Now())
				in.last.Add(1) // as a checkpoint moves a span input on
			}
			return nil
		}
		opts := pair(t, in, out)
		opts.BarrierInterval = 5 * time.Millisecond
		wait, cancel := start(t, c, opts)
		eventually(t, "idle barriers", func() bool { return s.count("out.Checkpointed") >= 3 })
		cancel()
		if err := wait(); !errors.Is(err, context.Canceled) || times[2].Sub(times[1]) < 30*opts.BarrierInterval {
			t.Fatalf("Run returned %v, after barriers at %v", err, times)
		}
	})

	for want, shape := range map[string]func(*pipeline.Item){
		"position 0":            func(item *pipeline.Item) { item.Position = 0 },
		"last item was partial": func(item *pipeline.Item) { item.Partial = true },
	} {
		t.Run(want, func(t *testing.T) {
			s := new(script)
			in := newSource(s, 1)
			in.shape = shape
			if err := run(t, c, pair(t, in, newSink(s))); !pipeline.IsPermanent(err) || strings.Count(err.Error(), want) == 0 {
				t.Fatalf("Run returned %v", err)
			}
		})
	}
}

func TestWatermark(t *testing.T) {
	c, s := storetest.New(t, storetest.Options{}).Client(), new(script)
	a, b, out := newStream(s, 0), newStream(s, 0), newSink(s)
	opts := pair(t, nil, out)
	opts.Inputs = map[string]pipeline.Input{"a": a, "b": b, "timeless": struct{ pipeline.Input }{newStream(s, 0)}}
	want := func(why string, seconds int64) {
		t.Helper()
		rounds := s.count("b.Watermark")
		eventually(t, "two rounds", func() bool { return s.count("b.Watermark") > rounds+2 })
		if got := out.watermark.Load(); got != seconds {
			t.Fatalf("%s: the watermark is %d, want %d", why, got, seconds)
		}
	}
	wait, cancel := start(t, c, opts)
	a.clock.Store(10)
	want("one input has none yet", 0)
	b.clock.Store(20)
	want("it is the least, and needs no item", 10)
	a.clock.Store(5)
	want("it never goes back", 10)
	if got := status(t, c).Watermark; got.Unix() != 10 {
		t.Fatalf("the stored watermark is %v", got)
	}
	cancel()
	if err := wait(); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	a.last.Store(1)
	start(t, c, opts)
	want("nor after a recovery", 10)
	a.streaming.Store(false)
	want("a finished input has no say", 20)
	a.clock.Store(30)
	b.streaming.Store(false)
	want("in the end it is the greatest", 30)
}

// panicky has a SpanWriter that is nil.
type panicky struct {
	*sink
	pipeline.SpanWriter
}

func TestPanicInAnOptionalMethod(t *testing.T) {
	s := new(script)
	in, out := newSource(s, 1), newSink(s)
	err := run(t, storetest.New(t, storetest.Options{}).Client(), pair(t, in, panicky{sink: out}))
	if !pipeline.IsPermanent(err) || !strings.Contains(err.Error(), "panic: ") {
		t.Fatalf("Run returned %v", err)
	}
	wantStopped(t, in, out)
}
