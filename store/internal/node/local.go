package node

import "time"

// LSN implements [backend.Local].
func (n *Node) LSN() uint64 { return n.machine.Meta().Lsn }

// AppliedIndex implements [backend.Local].
func (n *Node) AppliedIndex() uint64 { return n.machine.Meta().RaftIndex }

// Term implements [backend.Local].
func (n *Node) Term() uint64 { return n.machine.Meta().TermBase + n.group.Term() }

// HasLeader implements [backend.Local].
func (n *Node) HasLeader() bool { return n.group.Leader() != "" }

// Leader implements [backend.Local].
func (n *Node) Leader() string { return n.group.Leader() }

// TimeLeft implements [backend.Local].
func (n *Node) TimeLeft(session uint64) (time.Duration, bool) {
	n.liveness.mu.Lock()
	defer n.liveness.mu.Unlock()
	d, known := n.liveness.deadlines[session]
	return time.Until(d.at), known
}
