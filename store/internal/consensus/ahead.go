package consensus

// Raft syncs an entry on the leader before it sends it, so a write would wait for
// two disks in turn. Here the leader sends while it syncs (Ongaro's dissertation,
// section 10.2.1): StoreLogs returns at once, and Raft wrongly counts the leader
// as having the entry. That is made harmless in three places.
//
//   - With two voters or more, a commit needs a peer's answer too. The transport
//     holds that back until the leader's own copy is on disk.
//   - Every later append waits for the one under way, and a change of voters is
//     never written this way. So the leader is never left as a quorum by itself.
//   - A new term is stored only after it. So the member never votes or answers
//     another leader on the strength of an entry that a crash could take away.
//
// The first needs every append to pass through the transport's AppendEntries, so
// pipelining must stay off. The last needs terms to change on Raft's main loop only.

// backgroundAppend is the leader's latest append, which may not be on disk yet.
// All entries before first are.
type backgroundAppend struct {
	first uint64
	done  chan struct{}
	err   error
}

// appendInBackground starts write, which stores the entries from first on.
func (l *logStore) appendInBackground(first uint64, write func() error) {
	a := &backgroundAppend{first: first, done: make(chan struct{})}
	l.background.Store(a)
	go func() {
		defer close(a.done)
		if a.err = l.writeLog(write); a.err != nil {
			_ = l.abort(a.err) // those who wait are told
		}
	}()
}

// awaitStored returns once the log's entries through index are on disk.
func (l *logStore) awaitStored(index uint64) error {
	a := l.background.Load()
	if a == nil || index < a.first {
		return nil
	}
	<-a.done
	return a.err
}

// lastStored returns the last entry that is known to be on disk, and does not wait.
func (l *logStore) lastStored() uint64 {
	_, last, _ := l.bounds() // first, since an append is noted before it moves the bounds
	a := l.background.Load()
	if a == nil {
		return last
	}
	select {
	case <-a.done:
		if a.err == nil {
			return last
		}
	default:
	}
	return min(last, a.first-1)
}

// replicating reports whether this member leads, and cannot commit without a peer.
func (g *Group) replicating() bool {
	return g.started.Load() && g.IsLeader() && len(g.latestVoters()) > 1
}
