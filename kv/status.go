package kv

// Status is one member's view of the cluster. Without a quorum it still holds
// whatever that member can reach.
type Status struct {
	StoreID string
	// Timeline is the LSN at which the store was created or last restored.
	Timeline  uint64
	LSN, Term uint64
	// Leader is the leader's name, or empty if there is none.
	Leader  string
	Members []Member
	// BestSurvivor is set only without a quorum. It is the id of the member whose
	// log is the most complete of those that answered: the one to recover from.
	BestSurvivor string
}

// Manifest describes a copy of the whole store without its data.
type Manifest struct {
	StoreID       string
	Timeline, LSN uint64
	// RaftIndex is the last log entry that the copy holds the effects of.
	RaftIndex uint64
	// Unapplied counts a stopped node's log entries after that. A crash leaves
	// some, and the node applies those that were committed when it next starts.
	Unapplied uint64
	Ranges    []Range
}

// Role is a member's part in the Raft group.
type Role string

// The roles of members. A learner holds all data and has no vote.
const (
	RoleLeader  Role = "leader"
	RoleVoter   Role = "voter"
	RoleLearner Role = "learner"
)

// Member is one node of the cluster.
type Member struct {
	// ID lives in the node's directory. Name is a label.
	ID, Name             string
	Role                 Role
	PeerAddr, ClientAddr string
	// Healthy members answered and know a leader. Problem says why one is not.
	Healthy bool
	Problem string
	LSN     uint64
	// LogTerm and LogIndex are where the member's Raft log ends, committed or not.
	LogTerm, LogIndex uint64
}
