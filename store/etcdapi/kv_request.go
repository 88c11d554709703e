package etcdapi

import (
	"math"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// This file turns etcd's requests, once checked, into operations.

var sortFields = map[pb.RangeRequest_SortTarget]kvpb.Compare_Field{
	pb.RangeRequest_KEY:     kvpb.Compare_FIELD_UNSPECIFIED,
	pb.RangeRequest_VERSION: kvpb.Compare_FIELD_VERSION,
	pb.RangeRequest_CREATE:  kvpb.Compare_FIELD_CREATE_LSN,
	pb.RangeRequest_MOD:     kvpb.Compare_FIELD_MOD_LSN,
	pb.RangeRequest_VALUE:   kvpb.Compare_FIELD_VALUE,
}

var relations = map[pb.Compare_CompareResult]kvpb.Compare_Relation{
	pb.Compare_EQUAL:     kvpb.Compare_RELATION_EQUAL,
	pb.Compare_NOT_EQUAL: kvpb.Compare_RELATION_NOT_EQUAL,
	pb.Compare_LESS:      kvpb.Compare_RELATION_LESS,
	pb.Compare_GREATER:   kvpb.Compare_RELATION_GREATER,
}

// orNone reads a negative limit, bound or revision as none.
func orNone(n int64) uint64 { return uint64(max(n, 0)) }

func isFiltered(req *pb.RangeRequest) bool {
	return req.MinCreateRevision|req.MaxCreateRevision|req.MinModRevision|req.MaxModRevision != 0
}

func rangeOp(req *pb.RangeRequest) *kvpb.Op {
	if isOneKey(req.Key, req.RangeEnd) && req.Revision <= 0 && !req.CountOnly && !isFiltered(req) {
		return &kvpb.Op{Kind: kvpb.Op_KIND_GET, Key: req.Key, KeysOnly: req.KeysOnly}
	}
	return scanOp(req)
}

func scanOp(req *pb.RangeRequest) *kvpb.Op {
	s := &kvpb.Selection{
		At: orNone(req.Revision), CountOnly: req.CountOnly,
		MinCreateLsn: orNone(req.MinCreateRevision), MaxCreateLsn: orNone(req.MaxCreateRevision),
		MinModLsn: orNone(req.MinModRevision), MaxModLsn: orNone(req.MaxModRevision),
		Order: sortFields[req.SortTarget], Descending: req.SortOrder == pb.RangeRequest_DESCEND,
	}
	if req.MaxCreateRevision < 0 || req.MaxModRevision < 0 {
		s.CountOnly = true // no key passes
	}
	// Given a target but no direction, etcd sorts only what it fetched for the limit.
	if req.SortOrder == pb.RangeRequest_NONE && req.Limit > 0 && !isFiltered(req) {
		s.Candidates = uint64(req.Limit) + 1
	}
	return &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: spanOf(req.Key, req.RangeEnd), Selection: s, Limit: orNone(req.Limit), KeysOnly: req.KeysOnly}
}

func putOp(req *pb.PutRequest) *kvpb.Op {
	return &kvpb.Op{
		Kind: kvpb.Op_KIND_PUT, Key: req.Key, Value: req.Value, Session: uint64(req.Lease),
		Previous: req.PrevKv, KeepValue: req.IgnoreValue, KeepSession: req.IgnoreLease,
	}
}

func deleteOp(req *pb.DeleteRangeRequest) *kvpb.Op {
	if isOneKey(req.Key, req.RangeEnd) {
		return &kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: req.Key, Previous: req.PrevKv}
	}
	return &kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanOf(req.Key, req.RangeEnd), Previous: req.PrevKv}
}

func txnOf(req *pb.TxnRequest) *kvpb.Txn {
	return &kvpb.Txn{
		Compares: convert.Each(req.GetCompare(), compareOf),
		ThenOps:  convert.Each(req.GetSuccess(), opOf),
		ElseOps:  convert.Each(req.GetFailure(), opOf),
	}
}

func opOf(op *pb.RequestOp) *kvpb.Op {
	switch op := op.Request.(type) {
	case *pb.RequestOp_RequestRange:
		return rangeOp(op.RequestRange)
	case *pb.RequestOp_RequestPut:
		return putOp(op.RequestPut)
	case *pb.RequestOp_RequestDeleteRange:
		return deleteOp(op.RequestDeleteRange)
	}
	return &kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: txnOf(op.GetRequestTxn())}
}

func compareOf(req *pb.Compare) *kvpb.Compare {
	c := &kvpb.Compare{Key: req.Key, Relation: relations[req.Result]}
	if !isOneKey(req.Key, req.RangeEnd) {
		c.Key, c.Span = nil, spanOf(req.Key, req.RangeEnd)
	}
	var number int64
	switch req.Target {
	case pb.Compare_VALUE:
		c.Field, c.Value = kvpb.Compare_FIELD_VALUE, req.GetValue()
	case pb.Compare_VERSION:
		c.Field, number = kvpb.Compare_FIELD_VERSION, req.GetVersion()
	case pb.Compare_CREATE:
		c.Field, number = kvpb.Compare_FIELD_CREATE_LSN, req.GetCreateRevision()
	case pb.Compare_MOD:
		c.Field, number = kvpb.Compare_FIELD_MOD_LSN, req.GetModRevision()
	case pb.Compare_LEASE:
		c.Field, number = kvpb.Compare_FIELD_SESSION, req.GetLease()
	}
	c.Number = uint64(number)

	// etcd refuses no compare, however odd.
	switch unknownRelation := c.Relation == kvpb.Compare_RELATION_UNSPECIFIED; {
	case unknownRelation && c.Field == kvpb.Compare_FIELD_VALUE: // holds of any key that exists
		c.Field, c.Relation, c.Value = kvpb.Compare_FIELD_VERSION, kvpb.Compare_RELATION_GREATER, nil
	case unknownRelation || c.Field == kvpb.Compare_FIELD_UNSPECIFIED:
		settle(c, unknownRelation || req.Result == pb.Compare_EQUAL)
	case number < 0 && (req.Result == pb.Compare_LESS || req.Result == pb.Compare_GREATER):
		settle(c, req.Result == pb.Compare_GREATER)
	}
	return c
}

// settle makes c come out the same whatever its keys hold.
func settle(c *kvpb.Compare, holds bool) {
	c.Field, c.Number, c.Relation = kvpb.Compare_FIELD_VERSION, math.MaxUint64, kvpb.Compare_RELATION_EQUAL
	if holds {
		c.Relation = kvpb.Compare_RELATION_NOT_EQUAL
	}
}
