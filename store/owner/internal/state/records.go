package state

import (
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Slot is the plan for one range. Slots tile the group's span.
type Slot struct {
	Span kv.Span `json:"span"`
	// Owner is to lease the range, Next is being warmed to succeed it, and Standby
	// keeps a copy in case of a crash. Those that are not zero differ.
	Owner   kv.SessionID `json:"owner,omitempty"`
	Next    kv.SessionID `json:"next,omitempty"`
	Standby kv.SessionID `json:"standby,omitempty"`
	// Pinned is the LSN of the request that put the range where it is going, or
	// zero. Balancing moves the latest pinned last.
	Pinned uint64 `json:"pinned,omitempty"`
}

// Member is one live instance.
type Member struct {
	Session kv.SessionID `json:"session"`
	Name    string       `json:"name"`
	Address string       `json:"address,omitempty"`
	// Leaving asks for the instance's ranges to be moved away.
	Leaving bool `json:"leaving,omitempty"`
	// StopTimeout is how long the instance may take to let go of a range.
	StopTimeout time.Duration `json:"stop_timeout"`
}

// Kind is what a [Mark] says. It is part of the mark's key.
type Kind byte

// The kinds of mark.
const (
	// Kept: the instance has a copy from before it joined. These are written
	// before its Member, and withdrawn when the copy is dropped.
	Kept Kind = 'k'
	// Warm: the instance's copy is within reach, and was at LSN. A successor
	// asks for the lease by naming the owner in To.
	Warm Kind = 'w'
	// Serving: the instance runs the function under Fence. It has Name and Address.
	Serving Kind = 's'
	// Handed: the instance has transferred the lease to To, who may adopt Fence.
	Handed Kind = 'h'
	// Failed: the instance does not want the range for now, for Reason.
	Failed Kind = 'f'
)

// Mark is what one instance says about one span. There is at most one for each
// kind, session and start of a span.
type Mark struct {
	Kind    Kind         `json:"-"`
	Session kv.SessionID `json:"-"`
	Span    kv.Span      `json:"span"`

	LSN     uint64       `json:"lsn,omitempty"`
	Fence   kv.Fence     `json:"fence,omitzero"`
	To      kv.SessionID `json:"to,omitempty"`
	Name    string       `json:"name,omitempty"`
	Address string       `json:"address,omitempty"`
	Reason  string       `json:"reason,omitempty"`
}

// Verb is what a [Request] asks for.
type Verb string

// The things that an operator can ask for.
const (
	// Split cuts at Key, or just before the id whose keys it lies among.
	Split Verb = "split"
	// Merge removes the boundary at Key.
	Merge Verb = "merge"
	// Move gives the range that holds Key to the instance named To.
	Move Verb = "move"
)

// Request is an operator's wish. It lasts as long as the operator's session.
type Request struct {
	Verb Verb   `json:"verb"`
	Key  []byte `json:"key"`
	To   string `json:"to,omitempty"`
	// LSN is when it was made.
	LSN uint64 `json:"-"`
}

// Answer is how far the planner has come with a request. The zero Answer says
// that the plan has been changed, and the instances have yet to follow it.
type Answer struct {
	Done bool `json:"done,omitempty"`
	// Refusal says why a request that is done was not carried out.
	Refusal string `json:"refusal,omitempty"`
}
