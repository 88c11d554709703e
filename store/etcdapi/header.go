package etcdapi

import (
	"hash/fnv"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// header returns the header of a response that was made at lsn.
func (m *member) header(lsn uint64) *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: numberOf(m.Store.StoreID()), MemberId: m.id, Revision: int64(lsn), RaftTerm: m.local.Term()}
}

// numberOf returns the number that stands for the id of a store or member.
func numberOf(id string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(id)) // never fails
	return h.Sum64()
}
