package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/rangestore/rangestore/store/client"
)

// Deadlines are the times that a call may be given. Each call draws one.
type Deadlines []time.Duration

// The usual deadlines.
var (
	// Mixed leaves some outcomes unknown, and retries others across an election.
	Mixed = Deadlines{50 * time.Millisecond, 300 * time.Millisecond, time.Second, time.Second, 5 * time.Second}
	// Long outlasts most faults, so that the client's own retries decide the call.
	Long = Deadlines{5 * time.Second, 15 * time.Second}
)

const (
	// drainTime is how long calls under way may go on once the load has ended.
	drainTime = 2 * time.Second
	// attemptTime and attemptPause pace [Retry].
	attemptTime  = 10 * time.Second
	attemptPause = 100 * time.Millisecond
)

// Caller is one sequential process of a workload.
type Caller struct {
	Process int
	Client  *client.Client
	// Pause is the mean time between the end of a step and the next.
	Pause     time.Duration
	Deadlines Deadlines
	// Rand is set by [Env.Drive].
	Rand *rand.Rand
}

// Drive has all callers repeat step, each with its own pauses and deadlines,
// and returns when ctx and the last steps have ended.
func (e *Env) Drive(ctx context.Context, callers []Caller, step func(context.Context, *Caller)) {
	calls, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	var running sync.WaitGroup
	for _, c := range callers {
		c.Rand = e.Rand(c.Process)
		running.Go(func() {
			for Sleep(ctx, time.Duration(c.Rand.Int64N(int64(2*c.Pause)+1))) {
				call, cancel := context.WithTimeout(calls, c.Deadlines[c.Rand.IntN(len(c.Deadlines))])
				step(call, &c)
				cancel()
			}
		})
	}
	<-ctx.Done()
	defer time.AfterFunc(drainTime, abandon).Stop()
	running.Wait()
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// Retry repeats attempt until it succeeds or ctx ends. An attempt that failed
// may yet take effect, so it must be harmless to repeat, even late.
func Retry(ctx context.Context, attempt func(context.Context) error) error {
	for {
		call, cancel := context.WithTimeout(ctx, attemptTime)
		err := attempt(call)
		cancel()
		if err == nil {
			return nil
		}
		if !Sleep(ctx, attemptPause) {
			return fmt.Errorf("no attempt succeeded: %w", err)
		}
	}
}

// Clients are a workload's connections.
type Clients struct {
	// Roaming moves between all nodes.
	Roaming *client.Client
	// Pinned has a client for each node that starts as a member.
	Pinned []*client.Client
}

// Connect dials the cluster. Close is due even if it fails.
func (c *Clients) Connect(e *Env) (err error) {
	if c.Roaming, err = e.Dial(); err != nil {
		return err
	}
	for node := range e.Nodes {
		pinned, err := e.DialPinned(node)
		if err != nil {
			return err
		}
		c.Pinned = append(c.Pinned, pinned)
	}
	return nil
}

// Callers returns n callers, numbered from 0. The odd ones are pinned, to each
// node in turn.
func (c *Clients) Callers(n int, pause time.Duration, deadlines Deadlines) []Caller {
	callers := make([]Caller, n)
	for i := range callers {
		callers[i] = Caller{Process: i, Client: c.Roaming, Pause: pause, Deadlines: deadlines}
		if i%2 == 1 {
			callers[i].Client = c.Pinned[i/2%len(c.Pinned)]
		}
	}
	return callers
}

// Close closes every client that was dialled.
func (c *Clients) Close() (err error) {
	if c.Roaming != nil {
		err = c.Roaming.Close()
	}
	for _, pinned := range c.Pinned {
		err = errors.Join(err, pinned.Close())
	}
	return err
}
