package pipeline_test

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/storetest"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// standBy starts a copy, and returns once it says that it waits.
func standBy(t *testing.T, c *client.Client, opts pipeline.Options) (wait func() error) {
	var waiting atomic.Bool
	opts.Logger = hclog.New(&hclog.LoggerOptions{Output: writerFunc(func(line []byte) (int, error) {
		waiting.CompareAndSwap(false, strings.Contains(string(line), "waiting as a standby"))
		return len(line), nil
	})})
	wait, _ = start(t, c, opts)
	eventually(t, "a standby", waiting.Load)
	return wait
}

func TestDeposedCopyCommitsNothing(t *testing.T) {
	c := storetest.New(t, storetest.Options{}).Client()
	// One pause falls before the write of a checkpoint, and one after it.
	for _, step := range []string{"out.Checkpoint", "out.Checkpointed"} {
		t.Run(step, func(t *testing.T) {
			resume, wake := context.WithCancel(t.Context())
			defer wake()
			old := &script{before: func(_ context.Context, call string, n int) error {
				if call == step && n == 2 {
					<-resume.Done()
				}
				return nil
			}}
			oldIn, oldOut := newSource(old, 5), newSink(old)
			opts := pair(t, oldIn, oldOut)
			opts.TTL = time.Hour // no renewal tells it: only the fence stops it
			waitOld, _ := start(t, c, opts)
			eventually(t, "the pause", func() bool { return old.count(step) == 2 })

			s := new(script)
			in, out := newSource(s, 9), newSink(s)
			out.ledger = oldOut.ledger
			wait := standBy(t, c, pair(t, in, out))
			if s.count("in.Start") != 0 {
				t.Fatal("a standby started a plugin")
			}
			check(t, c.Revoke(reserved.Allow(t.Context()), reserved.Span(reserved.Pipeline, t.Name())))
			check(t, wait())
			wake()
			check(t, waitOld())
			wantOnce(t, out.ledger, "in", 9)
			wantRising(t, "replica versions", []uint64{oldIn.versions[0], in.versions[0], oldIn.versions[1]})
			if oldIn.position != 9 {
				t.Errorf("the deposed copy resumed at %d", oldIn.position)
			}
			wantStopped(t, oldIn, oldOut)
		})
	}
}

func TestStandbyTakesOverFromACrash(t *testing.T) {
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{})
	doomed, err := client.Dial(client.Options{Endpoints: cluster.Endpoints()})
	check(t, err)
	old, s := new(script), new(script)
	oldIn, oldOut, in, out := newStream(old, 5), newSink(old), newSource(s, 9), newSink(s)
	out.ledger = oldOut.ledger
	opts := pair(t, oldIn, oldOut)
	opts.TTL = 2 * time.Second
	waitOld, _ := start(t, doomed, opts)
	eventually(t, "records", func() bool { return len(out.read()) == 5 })
	wait := standBy(t, cluster.Client(), pair(t, in, out))
	check(t, doomed.Close()) // leaves the lease to expire
	if err := waitOld(); !errors.Is(err, kv.ErrClosed) {
		t.Fatalf("with its client closed, Run returned %v", err)
	}
	check(t, wait())
	wantStopped(t, oldIn, oldOut)
	wantOnce(t, out.ledger, "in", 9)
	wantRising(t, "epochs", slices.Concat(oldIn.synced, in.synced))
}

// muffled returns a client of the node at addr whose answers wait while mute is locked.
func muffled(t *testing.T, addr string, mute *sync.RWMutex) *client.Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", addr)
			if err != nil {
				_ = near.Close()
				continue
			}
			go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
			go func() {
				_, _ = io.Copy(writerFunc(func(p []byte) (int, error) {
					mute.RLock()
					defer mute.RUnlock()
					return near.Write(p)
				}), far)
				_ = near.Close()
			}()
		}
	}()
	c, err := client.Dial(client.Options{Endpoints: []string{listener.Addr().String()}})
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(c.Close(), listener.Close())) })
	return c
}

func TestCheckpointOfUnknownOutcome(t *testing.T) {
	t.Parallel()
	cluster, s := storetest.New(t, storetest.Options{}), new(script)
	in, out := newSource(s, 5), newSink(s)
	var mute sync.RWMutex
	var doubted, landed uint64
	s.before = func(ctx context.Context, call string, _ int) error {
		switch {
		case call == "out.Checkpoint" && doubted == 0 && in.position > 0:
			doubted = out.staged.Epoch
			mute.Lock()
		case call == "out.Stop" && doubted != 0 && landed == 0:
			defer mute.Unlock()
			list, err := pipeline.List(ctx, cluster.Client(), "")
			landed = list[0].Epoch
			return err
		}
		return nil
	}
	opts := pair(t, in, out)
	opts.TTL = 2 * time.Second
	check(t, run(t, muffled(t, cluster.Endpoints()[0], &mute), opts))
	if landed != doubted || slices.Contains(out.stored, doubted) {
		t.Fatalf("epoch %d went unanswered, the store had %d, and Checkpointed was told of %v", doubted, landed, out.stored)
	}
	wantOnce(t, out.ledger, "in", 5)
}

func TestSinkThatIsDown(t *testing.T) {
	c := storetest.New(t, storetest.Options{}).Client()
	var tries []time.Time
	s := &script{before: func(_ context.Context, call string, n int) error {
		if call != "out.WriteBatch" || n > 5 {
			return nil
		}
		tries = append(tries, time.Now())
		return errors.New("down")
	}}
	in, out := newSource(s, 5), newSink(s)
	check(t, run(t, c, pair(t, in, out)))
	wantOnce(t, out.ledger, "in", 5)
	for i := range 4 {
		if pause, least := tries[i+1].Sub(tries[i]), 10*time.Millisecond<<i; pause < least {
			t.Errorf("pause %d was %v, want at least %v", i+1, pause, least)
		}
	}
}

func TestListAndRemove(t *testing.T) {
	c, s, ctx := storetest.New(t, storetest.Options{}).Client(), new(script), t.Context()
	if err := pipeline.Remove(ctx, c, t.Name()); !errors.Is(err, kv.ErrNotFound) {
		t.Fatalf("removing nothing: %v", err)
	}
	neighbour := pair(t, newSource(s, 1), newSink(s))
	neighbour.Name += "2"
	check(t, run(t, c, neighbour))

	in, out := newStream(s, 3), newSink(s)
	opts := pair(t, in, out)
	opts.Description = "here to there"
	wait, cancel := start(t, c, opts)
	eventually(t, "records", func() bool { return len(out.read()) == 3 })
	first := status(t, c)
	if !first.Running || first.Completed || first.Description != opts.Description || first.CheckpointTime.IsZero() ||
		!slices.Equal(slices.Concat(first.Inputs, first.Outputs), []string{"in", "out"}) {
		t.Fatalf("List shows %+v", first)
	}
	if err := pipeline.Remove(ctx, c, t.Name()); !errors.Is(err, kv.ErrLeased) {
		t.Fatalf("removing a running pipeline: %v", err)
	}
	cancel()
	if err := wait(); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}

	// A copy that keeps failing is removed between two attempts, and does not come back.
	s.before = func(context.Context, string, int) error { return errors.New("down") }
	wait, _ = start(t, c, opts)
	eventually(t, "the failure", func() bool { return strings.Contains(status(t, c).Failure, "down") })
	eventually(t, "the removal", func() bool { return pipeline.Remove(ctx, c, t.Name()) == nil })
	if err := wait(); !errors.Is(err, pipeline.ErrRemoved) {
		t.Fatalf("Run returned %v", err)
	}
	if got := status(t, c); got.Name != neighbour.Name || got.Running || !got.Completed {
		t.Fatalf("List shows %+v", got)
	}

	s = new(script)
	in, out = newSource(s, 3), newSink(s)
	check(t, run(t, c, pair(t, in, out)))
	wantOnce(t, out.ledger, "in", 3)
	if again := status(t, c); again.ID == first.ID || again.Epoch <= first.Epoch {
		t.Fatalf("made anew, it is %+v, and was %+v", again, first)
	}
	check(t, errors.Join(pipeline.Remove(ctx, c, t.Name()), pipeline.Remove(ctx, c, neighbour.Name)))
	if ranges, err := c.Ranges(reserved.Allow(ctx), reserved.All()); err != nil || len(ranges) != 1 || ranges[0].Keys != 0 && !ranges[0].Estimated {
		t.Fatalf("left behind: %+v, %v", ranges, err)
	}
}

func TestRefusals(t *testing.T) {
	c, s := storetest.New(t, storetest.Options{}).Client(), new(script)
	in, out := newSource(s, 1), newSink(s)
	check(t, run(t, c, pair(t, in, out)))
	for want, change := range map[string]func(*pipeline.Options){
		`name ""`:                      func(o *pipeline.Options) { o.Name = "" },
		"needs an input":               func(o *pipeline.Options) { o.Inputs = nil },
		`output "out" is nil`:          func(o *pipeline.Options) { o.Outputs["out"] = nil },
		"the TTL":                      func(o *pipeline.Options) { o.TTL = time.Millisecond },
		"barrier interval":             func(o *pipeline.Options) { o.BarrierInterval = -1 },
		`inputs ["in"], not ["other"]`: func(o *pipeline.Options) { o.Inputs = map[string]pipeline.Input{"other": in} },
		`not ["more" "out"]`:           func(o *pipeline.Options) { o.Outputs["more"] = newSink(s) },
	} {
		opts := pair(t, in, out)
		change(&opts)
		if err := run(t, c, opts); !errors.Is(err, kv.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("Run returned %v, want %s", err, want)
		}
	}
	key := []byte(string(reserved.Span(reserved.Pipeline, t.Name()).Start) + "state")
	for stored, want := range map[string]error{`{"version":2,"epoch":"x"}`: kv.ErrVersion, `{"version":1`: kv.ErrDamaged} {
		_, err := c.Put(reserved.Allow(t.Context()), key, []byte(stored))
		check(t, err)
		if err := run(t, c, pair(t, in, out)); !errors.Is(err, want) || !strings.Contains(status(t, c).Failure, want.Error()) {
			t.Errorf("with the state %s, Run returned %v, and List %+v", stored, err, status(t, c))
		}
	}
	if n := s.count("in.Start"); n != 1 {
		t.Errorf("plugins were started %d times", n)
	}
	check(t, pipeline.Remove(t.Context(), c, t.Name()))
}

func TestLeaderChanges(t *testing.T) {
	t.Parallel()
	cluster, s := storetest.New(t, storetest.Options{Nodes: 3}), new(script)
	in, out := newStream(s, 100), newSink(s)
	wait, _ := start(t, cluster.Client(), pair(t, in, out))
	eventually(t, "records", func() bool { return len(out.read()) == 100 })
	leader := cluster.Leader()
	cluster.Isolate(leader)
	in.last.Store(200)
	cluster.Stop(leader)
	in.streaming.Store(false)
	check(t, wait())
	wantOnce(t, out.ledger, "in", 200)
}

func TestConfinedToken(t *testing.T) {
	secret := kv.NewSecret()
	cluster := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	token, err := cluster.Client().CreateToken(t.Context(), kv.Grant{Name: "app", Right: kv.RightWrite, Prefix: t.Name()})
	check(t, err)
	c, err := client.Dial(client.Options{Endpoints: cluster.Endpoints(), Token: token})
	check(t, err)
	defer func() { check(t, c.Close()) }()
	s := new(script)
	opts := pair(t, newSource(s, 3), newSink(s))
	check(t, run(t, c, opts))
	if st := status(t, c); !st.Completed || st.Failure != "" {
		t.Fatalf("List shows %+v", st)
	}
	check(t, pipeline.Remove(t.Context(), c, t.Name()))
	opts.Name = "another's"
	if err := run(t, c, opts); !errors.Is(err, kv.ErrDenied) {
		t.Fatalf("beyond its prefix, Run returned %v", err)
	}
}
