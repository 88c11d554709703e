package history

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"sync"
	"time"
)

// Fault is one fault, from when it was made until it was undone.
type Fault struct {
	// Name is the fault's name in the -faults flag.
	Name string `json:"fault"`
	// Detail says what was done, and to which nodes.
	Detail string        `json:"detail"`
	Start  time.Duration `json:"start_ns"`
	End    time.Duration `json:"end_ns"`
	// Evidence is what was observed that shows that the fault took hold. It is
	// empty if nothing was.
	Evidence string `json:"evidence,omitempty"`
}

// Recorder is a run's clock, and writes its calls and faults as JSON Lines.
// It is safe for concurrent use.
type Recorder struct {
	start time.Time

	mu     sync.Mutex
	out    *json.Encoder
	err    error
	calls  []Call
	faults []Fault
}

// NewRecorder starts the clock.
func NewRecorder(w io.Writer) *Recorder {
	return &Recorder{start: time.Now(), out: json.NewEncoder(w)}
}

// Now returns the time since the run began.
func (r *Recorder) Now() time.Duration { return time.Since(r.start) }

func record[D any](r *Recorder, op Op[D]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls = append(r.calls, op.Call)
	r.err = cmp.Or(r.err, r.out.Encode(op))
}

// AddFault records a fault that has been undone.
func (r *Recorder) AddFault(f Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, f)
	r.err = cmp.Or(r.err, r.out.Encode(f))
}

// Calls returns the calls of every workload.
func (r *Recorder) Calls() []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// Faults returns the faults in the order in which they ended.
func (r *Recorder) Faults() []Fault {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.faults)
}

// Err returns the first failure to write the history.
func (r *Recorder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}
