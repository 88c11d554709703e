package backend

import "time"

// Local is what a member can say at once, without asking another. It may be behind.
type Local interface {
	// LSN returns the last one applied here.
	LSN() uint64
	// AppliedIndex returns the last entry of the Raft log that was applied here.
	AppliedIndex() uint64
	// Term returns the current term.
	Term() uint64
	// HasLeader reports whether the member knows of a leader.
	HasLeader() bool
	// Leader returns the id of the leader, or "" if the member knows none.
	Leader() string
	// TimeLeft returns how long a session has until it falls due, if it is known.
	TimeLeft(session uint64) (time.Duration, bool)
}
