package etcddiff

import (
	"bytes"
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// This file holds all that may differ between two servers. Each of these also
// differs between two runs of etcd, or between two of its clusters.

// normalise rewrites the response to a request.
func normalise(request, response proto.Message) {
	if r, ok := response.(interface{ GetHeader() *pb.ResponseHeader }); ok && r.GetHeader() != nil {
		// Ids and terms belong to one cluster. Only their presence is compared.
		h := r.GetHeader()
		h.ClusterId, h.MemberId, h.RaftTerm = min(h.ClusterId, 1), min(h.MemberId, 1), min(h.RaftTerm, 1)
	}
	switch r := response.(type) {
	case *pb.LeaseGrantResponse:
		// An id that the server chooses is any positive number.
		if asked, ok := request.(*pb.LeaseGrantRequest); ok && asked.ID == 0 {
			r.ID = min(r.ID, 1)
		}
	case *pb.LeaseTimeToLiveResponse:
		// The time that remains depends on the clock. No script runs for half of longTTL.
		if r.TTL > r.GrantedTTL-longTTL/2 && r.TTL <= r.GrantedTTL && r.TTL > 0 {
			r.TTL = r.GrantedTTL
		}
		// etcd lists the keys in the order of a Go map.
		slices.SortFunc(r.Keys, bytes.Compare)
	case *pb.LeaseLeasesResponse:
		// etcd lists leases by expiry, which depends on the clock.
		slices.SortFunc(r.Leases, func(a, b *pb.LeaseStatus) int { return cmp.Compare(a.ID, b.ID) })
	}
}

// joinEvents adds a response's events to those before it. How revisions are
// grouped into responses, and so which headers they get, depends on how far
// behind the watch was. [watchStream.hold] checks what holds for any grouping.
func joinEvents(held, next *pb.WatchResponse) *pb.WatchResponse {
	return &pb.WatchResponse{WatchId: next.WatchId, Events: append(held.GetEvents(), next.Events...)}
}

// joinChunk adds a chunk of RangeStream to those before it. The API defines the
// answer as their merge, and leaves their sizes to the server.
func joinChunk(whole *pb.RangeResponse, chunk *pb.RangeStreamResponse) {
	proto.Merge(whole, chunk.RangeResponse)
}
