package consensus

import (
	"bytes"
	"errors"
	"io"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/statepb"
)

// liveSnapshot is the ID of the only snapshot that is ever listed.
const liveSnapshot = "live"

// snapshots presents the state machine to Raft as a snapshot store. The snapshot
// is the machine's manifest, over data that stays where it is.
//
// An incoming snapshot holds only the name of a staged transfer, and is never
// listed. So Raft cannot resume, after a crash, from one that was not installed.
type snapshots struct{ *Group }

var _ raft.SnapshotStore = snapshots{}

func (s snapshots) List() ([]*raft.SnapshotMeta, error) {
	if meta := s.Machine.Meta(); meta.RaftIndex > 0 {
		return []*raft.SnapshotMeta{describe(meta)}, nil
	}
	return nil, nil
}

// Open takes index and data from one view, so that the label fits the data.
func (s snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	if id != liveSnapshot {
		return &raft.SnapshotMeta{ID: id, Size: int64(len(id))}, io.NopCloser(strings.NewReader(id)), nil
	}
	view := s.Machine.View()
	return describe(view.Meta()), pinned{view}, nil
}

func (snapshots) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return new(stageName), nil
}

func describe(meta *statepb.Meta) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: liveSnapshot, Index: meta.RaftIndex, Term: meta.RaftTerm,
		Configuration: raft.DecodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex,
	}
}

// pinned takes a view through Raft to the transport, which knows the receiver.
type pinned struct{ view *fsm.View }

func (pinned) Read([]byte) (int, error) {
	return 0, errors.New("a snapshot's bytes depend on who receives it")
}

func (p pinned) Close() error {
	p.view.Close()
	return nil
}

// stageName is the sink for an incoming snapshot. Its ID is what was written.
type stageName struct{ bytes.Buffer }

func (s *stageName) ID() string  { return s.String() }
func (*stageName) Close() error  { return nil }
func (*stageName) Cancel() error { return nil }
