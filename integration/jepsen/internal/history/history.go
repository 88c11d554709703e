// Package history records every call of a run, with its times and outcome.
//
// One process takes all times from one monotonic clock, so a call whose End is
// before another's Start really did finish first.
package history

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Outcome is what a caller learnt about its call.
type Outcome string

// A call ends in one of three ways.
const (
	OK      Outcome = "ok"      // it took effect, between its Start and its End
	Failed  Outcome = "failed"  // it did not, and never will
	Unknown Outcome = "unknown" // it may take effect, at any time after its Start
)

// OutcomeOf takes an error of the client at its word, so that a checker
// catches one that wrongly says "not written".
func OutcomeOf(err error) Outcome {
	switch {
	case err == nil:
		return OK
	case errors.Is(err, kv.ErrOutcomeUnknown):
		return Unknown
	default:
		return Failed
	}
}

// Call is what all recorded calls have in common.
type Call struct {
	Workload string `json:"workload"`
	// Process numbers the caller within its workload.
	Process int    `json:"process"`
	Name    string `json:"name"`
	// Start and End count from the start of the run.
	Start   time.Duration `json:"start_ns"`
	End     time.Duration `json:"end_ns"`
	Outcome Outcome       `json:"outcome"`
	Error   string        `json:"error,omitempty"`
}

// Label names the call well enough to find it in the history.
func (c Call) Label() string {
	return fmt.Sprintf("process %d's %s at %v", c.Process, c.Name, c.Start.Round(time.Microsecond))
}

// Op is a call with what its workload needs to know of it.
type Op[D any] struct {
	Call
	// Data holds the call's arguments and, once it has ended, its results.
	Data D `json:"data"`
}

// Log is one workload's calls of one shape. It is safe for concurrent use.
type Log[D any] struct {
	recorder *Recorder
	workload string

	mu  sync.Mutex
	ops []Op[D]
}

// NewLog returns a log whose calls also go to the recorder's file, with D as JSON.
func NewLog[D any](r *Recorder, workload string) *Log[D] {
	return &Log[D]{recorder: r, workload: workload}
}

// Do runs call, which adds its results to the data, and records it. It returns
// the record and the call's error.
func (l *Log[D]) Do(process int, name string, data D, call func(*D) error) (Op[D], error) {
	op := Op[D]{Call: Call{Workload: l.workload, Process: process, Name: name, Start: l.recorder.Now()}, Data: data}
	err := call(&op.Data)
	op.End, op.Outcome = l.recorder.Now(), OutcomeOf(err)
	if err != nil {
		op.Error = err.Error()
	}
	record(l.recorder, op)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ops = append(l.ops, op)
	return op, err
}

// Ops returns the calls that have ended, about in that order.
func (l *Log[D]) Ops() []Op[D] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.ops)
}
