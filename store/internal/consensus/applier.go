package consensus

import (
	"errors"
	"io"

	"github.com/hashicorp/raft"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/fsm"
)

// applier is the state machine as Raft sees it.
type applier struct{ *Group }

var _ raft.BatchingFSM = applier{}

// ApplyBatch is implemented because only it is also given configurations.
func (a applier) ApplyBatch(entries []*raft.Log) []any {
	results := make([]any, len(entries))
	for i, entry := range entries {
		results[i] = a.Apply(entry)
	}
	return results
}

// Apply returns an entry's responses, or nil if the member has stopped. Raft
// has no way to hear of a failure, and no entry may ever be skipped, so after
// one failure nothing more is applied.
func (a applier) Apply(entry *raft.Log) any {
	if a.ctx.Err() != nil {
		return nil
	}
	// With no append to come, the followers need not wait for this member to apply.
	if a.started.Load() && a.IsLeader() && entry.Index == a.raft.LastIndex() && a.Quiet() {
		a.Announce()
	}
	a.health.applying.begin()
	defer a.health.applying.end()
	defer prometheus.NewTimer(a.Counters.Apply).ObserveDuration()
	var outcome fsm.Outcome
	var err error
	if entry.Type == raft.LogConfiguration {
		err = a.Machine.ApplyConfiguration(entry.Index, entry.Term, entry.Data)
	} else {
		outcome, err = a.Machine.Apply(entry.Index, entry.Term, entry.Data)
	}
	if err != nil {
		a.fail(err)
		return nil
	}
	a.Applied(entry.Term, outcome)
	return outcome.Responses
}

// Snapshot is never called: its thresholds cannot be reached. A snapshot that
// Raft took could race with one that it installs, and move its index back.
func (applier) Snapshot() (raft.FSMSnapshot, error) {
	return nil, errors.New("the live state is the only snapshot")
}

// Restore installs the staged transfer that the leader's snapshot names.
func (a applier) Restore(snapshot io.ReadCloser) error {
	name, err := io.ReadAll(snapshot)
	if err != nil {
		return err
	}
	return a.stages.use(string(name), a.install)
}
