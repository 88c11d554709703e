package consensus

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/peerpb"
)

// service answers the other members.
type service struct {
	peerpb.UnimplementedPeerServer
	group *Group
}

// Register adds the Peer service to the server on the peer port.
func (g *Group) Register(server *grpc.Server) {
	peerpb.RegisterPeerServer(server, service{group: g})
}

// Term needs neither the disk nor Raft's main loop. It is sound because a voter
// stores a higher term before it grants a vote in it.
func (s service) Term(context.Context, *peerpb.TermRequest) (*peerpb.TermResponse, error) {
	if err := s.group.Err(); err != nil {
		return nil, err
	}
	return &peerpb.TermResponse{Term: s.group.Term(), AppliedIndex: s.group.Machine.Meta().RaftIndex}, nil
}

func (s service) ReadIndex(ctx context.Context, _ *peerpb.ReadIndexRequest) (*peerpb.ReadIndexResponse, error) {
	if !s.group.IsLeader() {
		return nil, ErrNotLeader
	}
	index, err := s.group.ReadIndex(ctx)
	s.group.Announce() // the asker is about to wait for that index
	return &peerpb.ReadIndexResponse{Index: index}, err
}
