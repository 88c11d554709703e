package etcdapi

import (
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// This file turns the results of operations into etcd's responses.

func rangeItems(req *pb.RangeRequest, items []*kvpb.Item) []*mvccpb.KeyValue {
	kvs := convert.Each(items, keyValue)
	// etcd answers such a request from its index, which does not know leases.
	if req.KeysOnly && req.SortTarget != pb.RangeRequest_VALUE {
		for _, found := range kvs {
			found.Lease = 0
		}
	}
	return kvs
}

func rangeResponse(header *pb.ResponseHeader, req *pb.RangeRequest, result *kvpb.OpResult) *pb.RangeResponse {
	count := max(int64(result.Count), int64(len(result.Items))) // a get does not count
	return &pb.RangeResponse{Header: header, Kvs: rangeItems(req, result.Items), More: result.More, Count: count}
}

func putResponse(header *pb.ResponseHeader, result *kvpb.OpResult) *pb.PutResponse {
	resp := &pb.PutResponse{Header: header}
	if len(result.Items) > 0 {
		resp.PrevKv = keyValue(result.Items[0])
	}
	return resp
}

func deleteResponse(header *pb.ResponseHeader, result *kvpb.OpResult) *pb.DeleteRangeResponse {
	return &pb.DeleteRangeResponse{Header: header, Deleted: int64(result.Deleted), PrevKvs: convert.Each(result.Items, keyValue)}
}

// txnResponse gives each operation the revision that it saw: the new one from
// the first change on, and the one before until then.
func txnResponse(header *pb.ResponseHeader, req *pb.TxnRequest, result *kvpb.TxnResult) *pb.TxnResponse {
	var r txnResponder
	resp := r.txn(req, result)
	resp.Header = header
	for i, h := range r.headers {
		if h.Revision = header.Revision; r.changed && !result.Undone && i < r.unchanged {
			h.Revision--
		}
	}
	return resp
}

type txnResponder struct {
	headers   []*pb.ResponseHeader
	changed   bool
	unchanged int // how many headers come before the first change
}

func (r *txnResponder) txn(req *pb.TxnRequest, result *kvpb.TxnResult) *pb.TxnResponse {
	branch := req.GetFailure()
	if result.Succeeded {
		branch = req.GetSuccess()
	}
	resp := &pb.TxnResponse{Header: new(pb.ResponseHeader), Succeeded: result.Succeeded, Responses: make([]*pb.ResponseOp, len(branch))}
	for i, op := range branch {
		resp.Responses[i] = r.op(op, result.Ops[i])
	}
	return resp
}

func (r *txnResponder) op(op *pb.RequestOp, result *kvpb.OpResult) *pb.ResponseOp {
	resp := new(pb.ResponseOp)
	switch op := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		resp.Response = &pb.ResponseOp_ResponseRange{ResponseRange: rangeResponse(r.header(), op.RequestRange, result)}
	case *pb.RequestOp_RequestPut:
		r.changed = true
		resp.Response = &pb.ResponseOp_ResponsePut{ResponsePut: putResponse(r.header(), result)}
	case *pb.RequestOp_RequestDeleteRange:
		r.changed = r.changed || result.Deleted > 0
		resp.Response = &pb.ResponseOp_ResponseDeleteRange{ResponseDeleteRange: deleteResponse(r.header(), result)}
	case *pb.RequestOp_RequestTxn:
		resp.Response = &pb.ResponseOp_ResponseTxn{ResponseTxn: r.txn(op.RequestTxn, result.Txn)}
	}
	return resp
}

func (r *txnResponder) header() *pb.ResponseHeader {
	h := new(pb.ResponseHeader)
	if r.headers = append(r.headers, h); !r.changed {
		r.unchanged++
	}
	return h
}

// isSerializable reports whether req is reads that all allow a stale answer.
func isSerializable(req *pb.TxnRequest) bool {
	ops := slices.Concat(req.Success, req.Failure)
	return len(ops) > 0 && !slices.ContainsFunc(ops, func(op *pb.RequestOp) bool { return !op.GetRequestRange().GetSerializable() })
}
