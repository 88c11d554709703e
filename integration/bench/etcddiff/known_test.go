package etcddiff

import (
	"bytes"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/protobuf/proto"
)

// differsByDesign reports whether a request is one that docs/etcd.md says we
// answer differently. Scripts leave these out. They also stay within the limits
// that only we have, such as on the size of a key.
func (g *generator) differsByDesign(request proto.Message) bool {
	switch r := request.(type) {
	case streamed:
		// etcd sorts each chunk and resumes after its last key, so it repeats and miscounts keys.
		return r.SortTarget != pb.RangeRequest_KEY && r.SortOrder == pb.RangeRequest_NONE
	case *pb.TxnRequest:
		// We order lease ids as unsigned.
		if slices.ContainsFunc(r.Compare, ordersLeases) && slices.ContainsFunc(g.leases, func(id int64) bool { return id < 0 }) {
			return true
		}
		return writesKeyTwice(r.Success) || writesKeyTwice(r.Failure) ||
			slices.ContainsFunc(slices.Concat(r.Success, r.Failure), func(op *pb.RequestOp) bool {
				// A negative revision means the present, as it does outside a transaction. etcd calls it compacted.
				return op.GetRequestRange().GetRevision() < 0 || op.GetRequestTxn() != nil && g.differsByDesign(op.GetRequestTxn())
			})
	}
	return false
}

func ordersLeases(c *pb.Compare) bool {
	return c.Target == pb.Compare_LEASE && (c.Result == pb.Compare_LESS || c.Result == pb.Compare_GREATER)
}

// writesKeyTwice finds the put and delete of one key that etcd's check for
// duplicates misses: the delete has an open end, or is nested and follows a
// nested put. We record the net change. etcd records both, and may then exit:
// at once if the put keeps the deleted value, or after a compaction there.
func writesKeyTwice(branch []*pb.RequestOp) bool {
	for i, putter := range branch {
		for j, deleter := range branch {
			bothNested := i < j && putter.GetRequestTxn() != nil && deleter.GetRequestTxn() != nil
			for _, p := range leaves(putter) {
				for _, d := range leaves(deleter) {
					put, del := p.GetRequestPut(), d.GetRequestDeleteRange()
					if i != j && put != nil && del != nil && covers(del, put.Key) && (bothNested || bytes.Equal(del.RangeEnd, openEnd)) {
						return true
					}
				}
			}
		}
	}
	return false
}

// leaves lists the operations that op may run.
func leaves(op *pb.RequestOp) (all []*pb.RequestOp) {
	txn := op.GetRequestTxn()
	if txn == nil {
		return []*pb.RequestOp{op}
	}
	for _, op := range slices.Concat(txn.Success, txn.Failure) {
		all = append(all, leaves(op)...)
	}
	return all
}

func covers(del *pb.DeleteRangeRequest, key []byte) bool {
	if len(del.RangeEnd) == 0 {
		return bytes.Equal(key, del.Key)
	}
	return bytes.Compare(key, del.Key) >= 0 && (bytes.Equal(del.RangeEnd, openEnd) || bytes.Compare(key, del.RangeEnd) < 0)
}
