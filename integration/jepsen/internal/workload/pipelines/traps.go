package pipelines

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/store/pipeline"
)

// step is a place in the protocol. What lies between two calls is named once,
// unless the pipeline itself acts there, as it does when it stores a checkpoint.
type step string

const (
	afterInputStart          step = "after input Start"
	afterOutputStart         step = "after output Start"
	afterInputRecover        step = "after input Recover"
	beforeOutputRecover      step = "before output Recover"
	afterOutputRecover       step = "after output Recover"
	afterPoll                step = "after Poll"
	afterPrepare             step = "after PrepareBatch"
	intoWrite                step = "just into WriteBatch"
	afterWrite               step = "after WriteBatch"
	afterInputSynced         step = "after input Synced"
	afterOutputSynced        step = "after output Synced"
	afterInputCheckpoint     step = "after input Checkpoint"
	afterOutputCheckpoint    step = "after output Checkpoint"
	beforeInputCheckpointed  step = "before input Checkpointed"
	beforeOutputCheckpointed step = "before output Checkpointed"
	afterOutputCheckpointed  step = "after output Checkpointed"
	beforeStop               step = "before output Stop"
)

var (
	runningSteps = []step{
		afterPoll, afterPrepare, intoWrite, afterWrite, afterInputSynced, afterOutputSynced,
		afterInputCheckpoint, afterOutputCheckpoint, beforeInputCheckpointed, beforeOutputCheckpointed, afterOutputCheckpointed,
	}
	// recoverySteps come only after a failure.
	recoverySteps = []step{beforeStop, afterInputStart, afterOutputStart, afterInputRecover, beforeOutputRecover, afterOutputRecover}
)

// action is what a copy does at a step.
type action string

const (
	kill  action = "kill"
	pause action = "pause"
	// tell only shows that the step was reached.
	tell action = "tell"
)

// A trap is a file in the pipeline's directory, named after its step and holding
// its action. The first copy to reach the step renames it to sprungFile, so a trap
// springs once, and can be taken back until then.
type trap struct {
	Step   step   `json:"step"`
	Action action `json:"action"`
}

const (
	// loseReply is a file that makes one WriteBatch fail after it has written.
	loseReply = "lose-reply"
	// intoWriteDelay is about as long as a commit takes.
	intoWriteDelay = time.Millisecond
)

func sprungFile(dir, copyName string) string { return filepath.Join(dir, "sprung-by-"+copyName) }

// traps is a copy's side of them.
type traps struct{ dir, copyName string }

// spring returns the action of the trap at s, if there is one.
func (t traps) spring(s step) (action, error) {
	text, err := os.ReadFile(filepath.Join(t.dir, string(s)))
	if err == nil {
		err = os.Rename(filepath.Join(t.dir, string(s)), sprungFile(t.dir, t.copyName))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return action(text), pipeline.Permanent(err)
}

// take returns only once the process is continued, since a signal that it sends
// itself may take a while to stop this thread.
func (a action) take() error {
	sig, ok := map[action]syscall.Signal{kill: syscall.SIGKILL, pause: syscall.SIGSTOP}[a]
	if !ok {
		return nil
	}
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, syscall.SIGCONT)
	defer signal.Stop(continued)
	if err := syscall.Kill(os.Getpid(), sig); err != nil {
		return pipeline.Permanent(err)
	}
	<-continued
	return nil
}

// at passes s, unless the call before it failed.
func (t traps) at(s step, err error) error {
	if err != nil {
		return err
	}
	a, err := t.spring(s)
	if err != nil {
		return err
	}
	return a.take()
}

// once passes s if the call before it has something to show.
func (t traps) once(s step, done bool, err error) (bool, error) {
	if done {
		err = t.at(s, err)
	}
	return done, err
}

type trappedInput struct {
	pipeline.Input
	traps
}

func (in trappedInput) Start(ctx context.Context, env pipeline.Env) error {
	return in.at(afterInputStart, in.Input.Start(ctx, env))
}

func (in trappedInput) Recover(ctx context.Context, replicaVersion uint64, checkpoint []byte) error {
	return in.at(afterInputRecover, in.Input.Recover(ctx, replicaVersion, checkpoint))
}

func (in trappedInput) Poll(ctx context.Context, timeout time.Duration) (pipeline.Item, bool, error) {
	item, ok, err := in.Input.Poll(ctx, timeout)
	ok, err = in.once(afterPoll, ok, err)
	return item, ok, err
}

func (in trappedInput) Synced(ctx context.Context, epoch uint64) (bool, error) {
	done, err := in.Input.Synced(ctx, epoch)
	return in.once(afterInputSynced, done, err)
}

func (in trappedInput) Checkpoint(ctx context.Context) ([]byte, error) {
	state, err := in.Input.Checkpoint(ctx)
	return state, in.at(afterInputCheckpoint, err)
}

func (in trappedInput) Checkpointed(ctx context.Context, epoch uint64) error {
	if err := in.at(beforeInputCheckpointed, nil); err != nil {
		return err
	}
	return in.Input.Checkpointed(ctx, epoch)
}

// trappedSpan keeps what a span has beyond a plain input.
type trappedSpan struct {
	trappedInput
	spanExtras
}

type spanExtras interface {
	pipeline.SpanReader
	Watermark(ctx context.Context) (time.Time, error)
}

type trappedOutput struct {
	pipeline.Output
	traps
}

func (out trappedOutput) Start(ctx context.Context, env pipeline.Env) error {
	return out.at(afterOutputStart, out.Output.Start(ctx, env))
}

func (out trappedOutput) Stop(ctx context.Context) error {
	return errors.Join(out.at(beforeStop, nil), out.Output.Stop(ctx))
}

func (out trappedOutput) Recover(ctx context.Context, replicaVersion uint64, checkpoint []byte) error {
	if err := out.at(beforeOutputRecover, nil); err != nil {
		return err
	}
	return out.at(afterOutputRecover, out.Output.Recover(ctx, replicaVersion, checkpoint))
}

func (out trappedOutput) PrepareBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	done, err := out.Output.PrepareBatch(ctx, batch)
	if len(batch.Items) == 0 {
		return done, err
	}
	return out.once(afterPrepare, done, err)
}

func (out trappedOutput) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	if len(batch.Items) == 0 {
		return out.Output.WriteBatch(ctx, batch)
	}
	late, err := out.spring(intoWrite)
	if err != nil {
		return false, err
	}
	var striking errgroup.Group
	if late != "" {
		striking.Go(func() error {
			time.Sleep(rand.N(intoWriteDelay))
			return late.take()
		})
	}
	done, err := out.Output.WriteBatch(ctx, batch)
	err = errors.Join(err, striking.Wait())
	if done && err == nil && os.Remove(filepath.Join(out.dir, loseReply)) == nil {
		return false, errors.New("the test lost the sink's reply")
	}
	return out.once(afterWrite, done, err)
}

func (out trappedOutput) Synced(ctx context.Context, epoch uint64) (bool, error) {
	done, err := out.Output.Synced(ctx, epoch)
	return out.once(afterOutputSynced, done, err)
}

func (out trappedOutput) Checkpoint(ctx context.Context) ([]byte, error) {
	state, err := out.Output.Checkpoint(ctx)
	return state, out.at(afterOutputCheckpoint, err)
}

func (out trappedOutput) Checkpointed(ctx context.Context, epoch uint64) error {
	if err := out.at(beforeOutputCheckpointed, nil); err != nil {
		return err
	}
	return out.at(afterOutputCheckpointed, out.Output.Checkpointed(ctx, epoch))
}
