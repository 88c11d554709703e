package etcdapi

import (
	"cmp"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rangestore/rangestore/kv"
)

// maxTxnOps is etcd's default bound on the compares, or one branch, of a
// transaction. A nested one has what the longest list of its parent leaves.
const maxTxnOps = 128

func checkKey(key []byte) error {
	if len(key) == 0 {
		return rpctypes.ErrGRPCEmptyKey
	}
	return nil
}

func checkRange(req *pb.RangeRequest) error {
	if err := checkKey(req.GetKey()); err != nil {
		return err
	}
	if _, known := sortFields[req.SortTarget]; !known || req.SortOrder < pb.RangeRequest_NONE || req.SortOrder > pb.RangeRequest_DESCEND {
		return rpctypes.ErrGRPCInvalidSortOption
	}
	return nil
}

func checkPut(req *pb.PutRequest) error {
	switch {
	case len(req.GetKey()) == 0:
		return rpctypes.ErrGRPCEmptyKey
	case req.IgnoreValue && len(req.Value) > 0:
		return rpctypes.ErrGRPCValueProvided
	case req.IgnoreLease && req.Lease != 0:
		return rpctypes.ErrGRPCLeaseProvided
	}
	return nil
}

func checkTxn(req *pb.TxnRequest) error {
	if err := checkParts(req, maxTxnOps); err != nil {
		return err
	}
	// etcd bounds only each list, and the search for duplicates is quadratic.
	if countOps(req) > kv.MaxOps {
		return rpctypes.ErrGRPCTooManyOps
	}
	_, err := writesOfEither(req)
	return err
}

func countOps(req *pb.TxnRequest) int {
	n := len(req.GetCompare())
	for _, op := range slices.Concat(req.GetSuccess(), req.GetFailure()) {
		n += 1 + countOps(op.GetRequestTxn())
	}
	return n
}

func checkParts(req *pb.TxnRequest, room int) (err error) {
	if room -= max(len(req.GetCompare()), len(req.GetSuccess()), len(req.GetFailure())); room < 0 {
		return rpctypes.ErrGRPCTooManyOps
	}
	for _, c := range req.GetCompare() {
		err = cmp.Or(err, checkKey(c.GetKey()))
	}
	for _, op := range slices.Concat(req.GetSuccess(), req.GetFailure()) {
		err = cmp.Or(err, checkOp(op, room))
	}
	return err
}

func checkOp(op *pb.RequestOp, room int) error {
	switch op := op.GetRequest().(type) {
	case *pb.RequestOp_RequestRange:
		return checkRange(op.RequestRange)
	case *pb.RequestOp_RequestPut:
		return checkPut(op.RequestPut)
	case *pb.RequestOp_RequestDeleteRange:
		return checkKey(op.RequestDeleteRange.GetKey())
	case *pb.RequestOp_RequestTxn:
		return checkParts(op.RequestTxn, room)
	}
	return rpctypes.ErrGRPCKeyNotFound // what etcd calls an empty operation
}

// writeSet is what a part of a transaction may write.
type writeSet struct {
	puts    map[string]bool
	deletes []kv.Span
}

// writesOfEither joins two branches, which cannot clash as only one of them runs.
func writesOfEither(req *pb.TxnRequest) (writeSet, error) {
	either := writeSet{puts: map[string]bool{}}
	for _, branch := range [...][]*pb.RequestOp{req.GetSuccess(), req.GetFailure()} {
		writes, err := writesOf(branch)
		if err != nil {
			return writeSet{}, err
		}
		for key := range writes.puts {
			either.puts[key] = true
		}
		either.deletes = append(either.deletes, writes.deletes...)
	}
	return either, nil
}

// writesOf refuses a key that is put twice, or put and deleted. It lets pass what
// etcd does: a delete with an open end, and a nested delete after a nested put.
func writesOf(branch []*pb.RequestOp) (writeSet, error) {
	w := writeSet{puts: map[string]bool{}}
	for _, op := range branch {
		switch del := op.GetRequestDeleteRange(); {
		case del == nil:
		case len(del.RangeEnd) == 0:
			w.deletes = append(w.deletes, kv.Only(del.Key))
		default:
			w.deletes = append(w.deletes, kv.Span{Start: del.Key, End: del.RangeEnd})
		}
	}
	for _, op := range branch {
		if op.GetRequestTxn() == nil {
			continue
		}
		nested, err := writesOfEither(op.GetRequestTxn())
		for key := range nested.puts {
			err = cmp.Or(err, w.put([]byte(key)))
		}
		if err != nil {
			return writeSet{}, err
		}
		w.deletes = append(w.deletes, nested.deletes...)
	}
	for _, op := range branch {
		if put := op.GetRequestPut(); put != nil {
			if err := w.put(put.Key); err != nil {
				return writeSet{}, err
			}
		}
	}
	return w, nil
}

func (w writeSet) put(key []byte) error {
	if w.puts[string(key)] || slices.ContainsFunc(w.deletes, func(span kv.Span) bool { return span.Contains(key) }) {
		return rpctypes.ErrGRPCDuplicateKey
	}
	w.puts[string(key)] = true
	return nil
}
