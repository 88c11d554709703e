package etcdapi

import (
	"cmp"
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// FenceMetadata is the key of the request metadata that carries a lease's fence,
// as [kv.Fence.String] prints it, with a Put, DeleteRange or Txn. It may repeat.
const FenceMetadata = "rangestore-fence"

// kvServer is etcd's KV service.
type kvServer struct {
	pb.UnimplementedKVServer
	*member
}

func (s kvServer) Put(ctx context.Context, req *pb.PutRequest) (*pb.PutResponse, error) {
	if err := cmp.Or(checkPut(req), checkWriteSize(req)); err != nil {
		return nil, err
	}
	resp, err := s.transact(ctx, txnOfOne(putOp(req)), false)
	if err != nil {
		return nil, err
	}
	return putResponse(s.header(resp.Lsn), resp.Txn.Ops[0]), nil
}

func (s kvServer) DeleteRange(ctx context.Context, req *pb.DeleteRangeRequest) (*pb.DeleteRangeResponse, error) {
	if err := cmp.Or(checkKey(req.Key), checkWriteSize(req)); err != nil {
		return nil, err
	}
	resp, err := s.transact(ctx, txnOfOne(deleteOp(req)), false)
	if err != nil {
		return nil, err
	}
	return deleteResponse(s.header(resp.Lsn), resp.Txn.Ops[0]), nil
}

func (s kvServer) Txn(ctx context.Context, req *pb.TxnRequest) (*pb.TxnResponse, error) {
	if err := checkTxn(req); err != nil {
		return nil, err
	}
	txn := txnOf(req)
	txn.ComparesFirst = true
	if backend.Writes(txn) {
		if err := checkWriteSize(req); err != nil {
			return nil, err
		}
	}
	resp, err := s.transact(ctx, txn, isSerializable(req))
	if err != nil {
		return nil, err
	}
	return txnResponse(s.header(resp.Lsn), req, resp.Txn), nil
}

// Compact has no physical part to wait for: it only raises a floor.
func (s kvServer) Compact(ctx context.Context, req *pb.CompactionRequest) (*pb.CompactionResponse, error) {
	if req.Revision < 0 {
		return nil, rpctypes.ErrGRPCCompacted
	}
	resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_Compact{Compact: &kvpb.Compact{Lsn: uint64(req.Revision)}}})
	if err != nil {
		return nil, err
	}
	return &pb.CompactionResponse{Header: s.header(resp.Lsn)}, nil
}

func txnOfOne(op *kvpb.Op) *kvpb.Txn { return &kvpb.Txn{ThenOps: []*kvpb.Op{op}} }

// transact runs txn under the caller's fences, as a read if it cannot write.
func (s kvServer) transact(ctx context.Context, txn *kvpb.Txn, stale bool) (*kvpb.Response, error) {
	for _, text := range metadata.ValueFromIncomingContext(ctx, FenceMetadata) {
		fence, err := kv.ParseFence(text)
		if err != nil {
			return nil, err
		}
		txn.Fences = append(txn.Fences, convert.FencePB(fence))
	}
	if !backend.Writes(txn) {
		return s.read(ctx, txn, stale)
	}
	return s.call(ctx, &kvpb.Request{Op: &kvpb.Request_Txn{Txn: txn}})
}

func (s kvServer) read(ctx context.Context, txn *kvpb.Txn, stale bool) (*kvpb.Response, error) {
	resp, err := s.call(ctx, &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: txn, Stale: stale}}})
	if mayLag(stale, err) {
		return s.read(ctx, txn, false)
	}
	return resp, err
}

// mayLag reports whether a read must be made again, linearizably, to tell a future
// revision from one that this member has yet to apply. STM pins serializable reads
// to a revision that another member told it, and gives up at any error.
func mayLag(stale bool, err error) bool { return stale && errors.Is(err, kv.ErrFutureLSN) }
