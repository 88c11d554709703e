package backend

import (
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// LargestResult bounds the stored bytes that the response to req can carry, or
// that its puts can copy. The size of the request bounds neither.
func LargestResult(req *kvpb.Request) int {
	switch op := req.GetOp().(type) {
	case *kvpb.Request_Txn:
		return largestResult(op.Txn)
	case *kvpb.Request_Read:
		return largestResult(op.Read.GetTxn())
	case *kvpb.Request_ListSessions:
		if op.ListSessions.GetKeys() {
			return kv.MaxSessionKeysSize
		}
		return kv.MaxResultSize
	case *kvpb.Request_ListRanges, *kvpb.Request_ListTokens:
		return kv.MaxResultSize
	}
	return 0
}

func largestResult(txn *kvpb.Txn) int {
	size := 0
	for _, branch := range [...][]*kvpb.Op{txn.GetThenOps(), txn.GetElseOps()} {
		for _, op := range branch {
			switch kind := op.GetKind(); {
			case kind == kvpb.Op_KIND_TXN:
				size += largestResult(op.GetTxn())
			case kind == kvpb.Op_KIND_SCAN, kind == kvpb.Op_KIND_DELETE_SPAN && op.GetPrevious():
				size += kv.MaxResultSize
			case kind == kvpb.Op_KIND_GET, op.GetPrevious(), op.GetKeepValue():
				size += kv.MaxValueSize
			}
			if size >= kv.MaxResultSize {
				return kv.MaxResultSize
			}
		}
	}
	return size
}
