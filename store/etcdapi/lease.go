package etcdapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// minLeaseTTL, in seconds, is what etcd raises shorter ones to by default.
	minLeaseTTL = 2
	maxLeaseTTL = int64(kv.MaxSessionTTL / time.Second)
	// A lease whose id is left to us gets a random one from here to twice this:
	// far from the ids that people pick and the store counts, and exact in JSON.
	firstRandomLease = 1 << 52
	// leaseName is the name of every session that is opened here.
	leaseName = "etcd"
	// maxRenewals bounds those in flight for one stream, which is then not read.
	// Each is a log entry, so a client with many leases needs them to overlap.
	maxRenewals = 256
)

type leaseServer struct {
	pb.UnimplementedLeaseServer
	*member
}

func grantedTTL(s *kvpb.Session) int64 { return s.GetTtlMs() / time.Second.Milliseconds() }

func (s leaseServer) LeaseGrant(ctx context.Context, req *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	if req.GetTTL() > maxLeaseTTL {
		return nil, rpctypes.ErrGRPCLeaseTTLTooLarge
	}
	id, ttl := cmp.Or(req.GetID(), firstRandomLease+rand.Int64N(firstRandomLease)), max(req.GetTTL(), minLeaseTTL)
	open := &kvpb.OpenSession{Id: uint64(id), Name: leaseName, TtlMs: ttl * time.Second.Milliseconds()}
	resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_OpenSession{OpenSession: open}})
	switch {
	case err != nil:
		return nil, err
	case len(resp.Sessions) == 0:
		return nil, rpctypes.ErrGRPCLeaseExist
	}
	return &pb.LeaseGrantResponse{Header: s.header(resp.Lsn), ID: id, TTL: ttl}, nil
}

func (s leaseServer) LeaseRevoke(ctx context.Context, req *pb.LeaseRevokeRequest) (*pb.LeaseRevokeResponse, error) {
	resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_EndSession{EndSession: &kvpb.EndSession{Session: uint64(req.GetID())}}})
	switch {
	case err != nil:
		return nil, err
	case len(resp.Sessions) == 0:
		return nil, rpctypes.ErrGRPCLeaseNotFound
	}
	return &pb.LeaseRevokeResponse{Header: s.header(resp.Lsn)}, nil
}

// renewal is the answer to one keep-alive, or why the stream ends there.
type renewal struct {
	resp *pb.LeaseKeepAliveResponse
	err  error
}

// LeaseKeepAlive answers in the order of the requests.
func (s leaseServer) LeaseKeepAlive(stream pb.Lease_LeaseKeepAliveServer) error {
	ctx, cancel := s.whileLed(stream.Context())
	defer cancel(nil)
	queue := make(chan chan renewal, maxRenewals)
	// Only the handler's return interrupts Recv, so this cannot be waited for.
	go s.receiveKeepAlives(ctx, stream, queue)
	for {
		var r renewal
		select {
		case answer := <-queue:
			r = <-answer
		case <-ctx.Done():
		}
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(r.err, io.EOF):
			return nil
		case r.err != nil:
			return r.err
		}
		if err := stream.Send(r.resp); err != nil {
			return err
		}
	}
}

func (s leaseServer) receiveKeepAlives(ctx context.Context, stream pb.Lease_LeaseKeepAliveServer, queue chan<- chan renewal) {
	for {
		req, err := stream.Recv()
		answer := make(chan renewal, 1)
		select {
		case queue <- answer:
		case <-ctx.Done():
			return
		}
		if err != nil {
			answer <- renewal{err: err}
			return
		}
		go func() { answer <- s.renew(ctx, req.GetID()) }()
	}
}

// renew answers for a lease that is gone with a TTL of 0.
func (s leaseServer) renew(ctx context.Context, id int64) renewal {
	if id != 0 {
		resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Session: uint64(id)}}})
		if err == nil {
			return renewal{resp: &pb.LeaseKeepAliveResponse{Header: s.header(resp.Lsn), ID: id, TTL: grantedTTL(resp.Sessions[0])}}
		}
		if !errors.Is(err, kv.ErrSessionEnded) {
			return renewal{err: err}
		}
	}
	return renewal{resp: &pb.LeaseKeepAliveResponse{Header: s.header(s.local.LSN()), ID: id}}
}

func (s leaseServer) listSessions(ctx context.Context, list *kvpb.ListSessions) (*kvpb.Response, error) {
	return s.call(ctx, &kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: list}})
}

// LeaseTimeToLive answers for a lease that is gone, or another token's, with -1.
func (s leaseServer) LeaseTimeToLive(ctx context.Context, req *pb.LeaseTimeToLiveRequest) (*pb.LeaseTimeToLiveResponse, error) {
	if req.GetID() == 0 {
		return &pb.LeaseTimeToLiveResponse{Header: s.header(s.local.LSN()), TTL: -1}, nil
	}
	resp, err := s.listSessions(ctx, &kvpb.ListSessions{Only: uint64(req.GetID()), Keys: req.GetKeys()})
	if err != nil {
		return nil, err
	}
	answer := &pb.LeaseTimeToLiveResponse{Header: s.header(resp.Lsn), ID: req.GetID(), TTL: -1, Keys: resp.SessionKeys}
	if len(resp.Sessions) > 0 {
		answer.GrantedTTL = grantedTTL(resp.Sessions[0])
		answer.TTL = int64(s.timeLeft(resp.Sessions[0]) / time.Second)
	}
	return answer, nil
}

// timeLeft goes by this member's clock, which has yet to start for a session that
// it has only just applied.
func (s leaseServer) timeLeft(session *kvpb.Session) time.Duration {
	if left, known := s.local.TimeLeft(session.Id); known {
		return max(left, 0)
	}
	return time.Duration(session.TtlMs) * time.Millisecond
}

// LeaseLeases lists the caller's sessions, and like etcd those that end soonest first.
func (s leaseServer) LeaseLeases(ctx context.Context, _ *pb.LeaseLeasesRequest) (*pb.LeaseLeasesResponse, error) {
	answer, due := new(pb.LeaseLeasesResponse), map[int64]time.Time{}
	for after, more := uint64(0), true; more; {
		resp, err := s.listSessions(ctx, &kvpb.ListSessions{After: after})
		if err != nil {
			return nil, err
		}
		for _, session := range resp.Sessions {
			after = session.Id
			due[int64(after)] = time.Now().Add(s.timeLeft(session))
			answer.Leases = append(answer.Leases, &pb.LeaseStatus{ID: int64(after)})
		}
		answer.Header, more = s.header(resp.Lsn), resp.More
	}
	slices.SortStableFunc(answer.Leases, func(a, b *pb.LeaseStatus) int { return due[a.ID].Compare(due[b.ID]) })
	return answer, nil
}
