package owner

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

var (
	errClosed = fmt.Errorf("the instance is %w", kv.ErrClosed)
	errLeft   = fmt.Errorf("the instance has left its group, and is %w", kv.ErrClosed)
)

// Instance is one member of a group. If it loses its session, its ranges end and
// it joins again by itself. It is safe for concurrent use.
type Instance struct {
	client *client.Client
	opts   Options
	serve  func(context.Context, *Range) error
	keys   state.Keys
	mirror *state.Mirror
	copies *replica.Set
	served served
	// functions counts the calls of serve that have not returned.
	functions atomic.Int64

	// lastSession is the latest that the instance has opened.
	lastSession kv.SessionID

	// life ends, with the reason, when the instance begins to shut down.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	// leaving ends when Leave is called.
	leaving context.Context
	leave   context.CancelFunc

	done     chan struct{}
	closeErr error // set before done is closed
}

// Join makes this process an instance of a group, and defines the group if it is
// the first. It returns once the instance is a member; ranges come afterwards,
// and ctx does not bound them. Settings that differ from the group's, or overlap
// another group's, are refused with [kv.ErrInvalid].
//
// If the name is taken, Join waits for the session of what may be a crashed
// predecessor to expire. If that outlasts twice the TTL by a few seconds, it
// refuses the name. With a token, it needs the admin right over the span, and the
// group's name must begin with the token's prefix.
//
// Serve is called on a goroutine of its own for each range that the instance is
// given, and must return soon after its context ends. If it returns nil earlier,
// the range is still served through [Instance.Local]. If it returns an error or
// panics, the range goes to another instance, or is tried again after a pause.
func Join(ctx context.Context, c *client.Client, opts Options, serve func(ctx context.Context, r *Range) error) (*Instance, error) {
	opts, err := opts.checked()
	if err != nil {
		return nil, err
	}
	if c == nil || serve == nil {
		return nil, fmt.Errorf("%w: an instance needs a client and a function", kv.ErrInvalid)
	}
	i := &Instance{client: c, opts: opts, serve: serve, keys: state.Keys(opts.Group), done: make(chan struct{})}
	if i.mirror, err = state.NewMirror(c, i.keys, i.keys.All(), opts.Logger); err != nil {
		return nil, err
	}
	if i.copies, err = replica.OpenSet(c, replica.SetOptions{Dir: opts.Dir, Name: opts.Name, Logger: opts.Logger}); err != nil {
		return nil, err
	}
	i.life, i.end = context.WithCancelCause(context.Background())
	i.leaving, i.leave = context.WithCancel(context.Background())
	i.workers.Go(func() { i.end(i.mirror.Run(i.life)) })
	i.workers.Go(func() {
		select {
		case <-i.copies.Done():
			i.end(i.copies.Err())
		case <-i.life.Done():
		}
	})
	m, err := i.enrol(ctx)
	if err != nil {
		i.end(err)
		return nil, errors.Join(context.Cause(i.life), i.shutDown())
	}
	go i.run(m)
	return i, nil
}

// run takes the instance through one membership after another.
func (i *Instance) run(m *membership) {
	defer close(i.done)
	ctx, cancel := within(i.life, i.leaving)
	defer cancel()
	var unclosed error
	for m != nil {
		reason := m.run()
		if unclosed = m.session.Close(); ctx.Err() != nil {
			break
		}
		i.opts.Logger.Warn("joining the group again", "reason", reason)
		sleep(ctx, rejoinPause)
		if m, reason = i.enrol(ctx); reason != nil && ctx.Err() == nil {
			i.end(reason)
		}
	}
	i.end(errLeft) // unless there was another reason
	if reason := context.Cause(i.life); !errors.Is(reason, kv.ErrClosed) {
		i.opts.Logger.Error("the instance has ended", "reason", reason)
	}
	i.closeErr = errors.Join(unclosed, i.shutDown())
}

func (i *Instance) shutDown() error {
	i.workers.Wait()
	err := i.copies.Close()
	if n := i.functions.Load(); n > 0 {
		err = errors.Join(err, fmt.Errorf("the functions of %d ranges would not stop, and are still running", n))
	}
	return err
}

// Local returns the Range in which this instance serves key, if it does.
func (i *Instance) Local(key []byte) (*Range, bool) { return i.served.find(key) }

// Leave hands the instance's ranges over by planned moves, serving each until its
// successor is warm, and then closes the instance. With nobody to take them, it
// closes at once. If ctx ends first it closes too, and says so.
func (i *Instance) Leave(ctx context.Context) error {
	i.leave()
	select {
	case <-i.done:
	case <-ctx.Done():
		i.end(fmt.Errorf("the instance was %w before it had handed its ranges over: %w", kv.ErrClosed, ctx.Err()))
	}
	err := i.Close()
	if reason := i.Err(); !errors.Is(reason, errLeft) {
		return errors.Join(reason, err)
	}
	return err
}

// Close ends the instance without warming any successor. Its ranges finish their
// writes in flight, and are then free for others at once. It reports a session
// that was left to expire, and functions that outlasted [Options.StopTimeout].
func (i *Instance) Close() error {
	i.end(errClosed)
	<-i.done
	return i.closeErr
}

// Done is closed once the instance has ended: by Leave or Close, or because it
// cannot go on, as when its client is closed or its token is revoked. An
// unreachable cluster is no such reason.
func (i *Instance) Done() <-chan struct{} { return i.done }

// Err says why Done is closed, and is nil until then.
func (i *Instance) Err() error {
	select {
	case <-i.done:
		return context.Cause(i.life)
	default:
		return nil
	}
}

// within returns a child of ctx that also ends with outer, for outer's cause.
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(outer, func() { cancel(context.Cause(outer)) })
	if outer.Err() != nil {
		cancel(context.Cause(outer))
	}
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// sleep reports whether pause passed before ctx ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
