package pebbledb

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
)

// Pebble retries a failed flush at once and for ever, so its errors are logged
// no more often than this.
const troubleLogInterval = 10 * time.Second

// troubleMemory is how long a background error counts as recent.
const troubleMemory = 2 * time.Second

// faults is Pebble's logger and event listener. It turns what would have ended
// the process into errors.
type faults struct {
	log hclog.Logger

	// failed ends when the database can no longer be trusted. Wedged also ends
	// if Pebble has been stopped in its tracks, maybe holding its locks.
	failed, wedged context.Context
	fail, wedge    context.CancelCauseFunc

	mu sync.Mutex
	// trouble ends at the next background error, and is then replaced.
	trouble              context.Context
	endTrouble           context.CancelCauseFunc
	lastError            error
	lastSeen, lastLogged time.Time
}

func newFaults(log hclog.Logger) *faults {
	f := &faults{log: log}
	f.wedged, f.wedge = context.WithCancelCause(context.Background())
	f.failed, f.fail = context.WithCancelCause(f.wedged)
	f.trouble, f.endTrouble = context.WithCancelCause(f.failed)
	return f
}

// Failed is closed when the database has met damage or a fatal error.
func (f *faults) Failed() <-chan struct{} { return f.failed.Done() }

// Fail makes every later use of the database return err.
func (f *faults) Fail(err error) { f.fail(err) }

// Err says why the database failed, or is nil.
func (f *faults) Err() error {
	if f.failed.Err() == nil {
		return nil
	}
	return context.Cause(f.failed)
}

func (f *faults) Infof(format string, args ...any) {
	if f.log.IsTrace() {
		f.log.Trace(fmt.Sprintf(format, args...))
	}
}

func (f *faults) Errorf(format string, args ...any) {
	f.log.Error(fmt.Sprintf(format, args...))
}

// Fatalf must not return, or Pebble would report a failed commit as done. It
// cannot unwind either, through code that does not expect it.
func (f *faults) Fatalf(format string, args ...any) {
	f.wedge(fmt.Errorf("storage failed: %s", fmt.Sprintf(format, args...)))
	select {}
}

func (f *faults) listener() *pebble.EventListener {
	return &pebble.EventListener{
		BackgroundError: f.backgroundError,
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			f.fail(fmt.Errorf("%w: %s: %w", kv.ErrDamaged, info.Path, info.Details))
		},
	}
}

func (f *faults) backgroundError(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastError, f.lastSeen = err, time.Now()
	f.endTrouble(err)
	f.trouble, f.endTrouble = context.WithCancelCause(f.failed)
	if time.Since(f.lastLogged) > troubleLogInterval {
		f.lastLogged = time.Now()
		f.log.Error("storage cannot write; retrying", "error", err)
	}
}

func (f *faults) recentTrouble() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.lastSeen) > troubleMemory {
		return nil
	}
	return f.lastError
}

func (f *faults) nextTrouble() context.Context {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.trouble
}

// unlessWedged runs work and waits for it, but not once it may never return:
// after a fatal error, or once trouble has ended with a disk error.
func (f *faults) unlessWedged(trouble context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() { done <- work() }()

	for troubled := trouble.Done(); ; {
		select {
		case err := <-done:
			return err
		case <-f.wedged.Done():
			return context.Cause(f.wedged)
		case <-troubled:
			if f.Err() == nil {
				return context.Cause(trouble)
			}
			troubled = nil // damage does not stop Pebble from closing
		}
	}
}
