package etcdapi

import (
	"context"
	"net"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/peer"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv/kvpb"
)

type clusterServer struct {
	pb.UnimplementedClusterServer
	*member
}

// MemberList gives client URLs only for the members that answer, since each alone
// knows its own.
func (s clusterServer) MemberList(ctx context.Context, req *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	if req.GetLinearizable() {
		if _, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: &kvpb.Txn{}}}}); err != nil {
			return nil, err
		}
	}
	status, err := s.BackendOf(ctx).Status(ctx, &kvpb.StatusRequest{})
	if err != nil {
		return nil, err
	}
	resp := &pb.MemberListResponse{Header: s.header(0)} // etcd gives no revision here
	for _, m := range status.Members {
		resp.Members = append(resp.Members, &pb.Member{
			ID: numberOf(m.Id), Name: m.Name, IsLearner: m.Role == kvpb.Member_ROLE_LEARNER,
			PeerURLs: urlsOf(m.PeerAddr, hidden.Of(s.Store).Checker != nil), ClientURLs: urlsOf(s.clientAddr(ctx, m), s.Encrypted),
		})
	}
	return resp, nil
}

// clientAddr returns where a client can dial m, or "". A member that listens on
// every interface is at the address that the caller reached, if it is this one,
// and else on the host that its peers reach.
func (s clusterServer) clientAddr(ctx context.Context, m *kvpb.Member) string {
	host, port, err := net.SplitHostPort(m.ClientAddr)
	if err == nil && host != "" && !net.ParseIP(host).IsUnspecified() {
		return m.ClientAddr
	}
	if conn, ok := peer.FromContext(ctx); ok && m.Id == s.Store.ID() && conn.LocalAddr.Network() == "tcp" {
		return conn.LocalAddr.String()
	}
	if host, _, err = net.SplitHostPort(m.PeerAddr); err != nil || port == "" {
		return ""
	}
	return net.JoinHostPort(host, port)
}

func urlsOf(addr string, encrypted bool) []string {
	switch {
	case addr == "":
		return nil
	case encrypted:
		return []string{"https://" + addr}
	}
	return []string{"http://" + addr}
}
