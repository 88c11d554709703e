package pipeline

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
)

// maxRepeatPause bounds the pause before an unfinished call is repeated.
const maxRepeatPause = 20 * time.Millisecond

// stage is an input or an output, with its name.
type stage struct {
	plugin interface {
		Plugin
		Checkpointed
		BarrierSynchronization
	}
	input  Input // exactly one of these two is set
	output Output

	name, label string
	log         hclog.Logger
	// completed is set once an input has said so. It is then polled no more.
	completed bool
}

// call runs a user's code, and names it in its error.
func (s *stage) call(method string, f func() error) error {
	if err := contain(s.log, f); err != nil {
		return fmt.Errorf("%s: %s: %w", s.label, method, err)
	}
	return nil
}

// ask is call for a method with an answer.
func ask[T any](s *stage, method string, f func() (T, error)) (answer T, err error) {
	err = s.call(method, func() (err error) {
		answer, err = f()
		return err
	})
	return answer, err
}

// contain turns a panic into an error. That is permanent, since nothing says what
// state it left the plugin in.
func contain(log hclog.Logger, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			log.Error("a plugin panicked", "panic", value, "stack", string(debug.Stack()))
			err = Permanent(fmt.Errorf("panic: %v", value))
		}
	}()
	return f()
}

// untilAll repeats a method on each stage until it has answered true. They take
// turns, so that their waits overlap. The pause between rounds is an eighth of the
// time spent so far, so that one which works in steps is hardly slowed.
func untilAll(ctx context.Context, stages []*stage, method string, f func(*stage) (bool, error)) error {
	pending := slices.Clone(stages)
	for began := time.Now(); ; {
		unfinished := pending[:0]
		for _, s := range pending {
			if done, err := ask(s, method, func() (bool, error) { return f(s) }); err != nil {
				return err
			} else if !done {
				unfinished = append(unfinished, s)
			}
		}
		if pending = unfinished; len(pending) == 0 {
			return nil
		}
		if err := sleep(ctx, min(time.Since(began)/8, maxRepeatPause)); err != nil {
			return err
		}
	}
}
