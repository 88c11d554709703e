package etcdapi

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// etcdVersion is the release whose API is served. Clients choose features by it.
const etcdVersion = "3.7.0"

type maintenanceServer struct {
	pb.UnimplementedMaintenanceServer
	*member
}

// Status describes this member, and needs no quorum.
func (s maintenanceServer) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	own, err := s.BackendOf(ctx).Status(ctx, &kvpb.StatusRequest{Local: true})
	if err != nil {
		return nil, err
	}
	self := own.Members[0]
	resp := &pb.StatusResponse{
		Header: s.header(own.Lsn), Version: etcdVersion, IsLearner: self.Role == kvpb.Member_ROLE_LEARNER,
		RaftTerm: own.Term, RaftIndex: self.LogIndex, RaftAppliedIndex: s.local.AppliedIndex(),
	}
	if leader := s.local.Leader(); leader == "" {
		resp.Errors = []string{rpctypes.ErrNoLeader.Error()}
	} else if resp.Leader = numberOf(leader); self.Problem != "" {
		resp.Errors = []string{self.Problem}
	}
	if resp.RaftAppliedIndex > 0 {
		resp.DbSize, err = s.dataSize(ctx)
		resp.DbSizeInUse = resp.DbSize
	}
	return resp, err
}

// dataSize adds up the keys, values and history of the ranges that the caller sees.
func (s maintenanceServer) dataSize(ctx context.Context) (size int64, err error) {
	var start []byte
	for more := true; more; {
		list := &kvpb.ListRanges{Span: &kvpb.Span{Start: start}, Stale: true}
		resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}})
		if err != nil {
			return 0, err
		}
		for _, r := range resp.Ranges {
			size, start = size+r.Bytes+r.HistoryBytes, r.Span.End
		}
		more = resp.More
	}
	return size, nil
}

// Alarm has none to list or disarm: a member's problem shows in its status, and
// passes with its cause.
func (s maintenanceServer) Alarm(_ context.Context, req *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	if req.GetAction() == pb.AlarmRequest_ACTIVATE {
		return nil, status.Error(codes.Unimplemented, "alarms cannot be raised")
	}
	return &pb.AlarmResponse{Header: s.header(s.local.LSN())}, nil
}
