package etcdapi

import (
	"context"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// maxRangeSize bounds the answer to one Range, which is built in memory.
const maxRangeSize = 512 << 20

func (s kvServer) Range(ctx context.Context, req *pb.RangeRequest) (*pb.RangeResponse, error) {
	if err := checkRange(req); err != nil {
		return nil, err
	}
	if len(req.RangeEnd) == 0 {
		resp, err := s.read(ctx, txnOfOne(rangeOp(req)), req.Serializable)
		if err != nil {
			return nil, err
		}
		return rangeResponse(s.header(resp.Lsn), req, resp.Txn.Ops[0]), nil
	}
	var resp *pb.RangeResponse
	err := s.persist(ctx, func() error {
		resp = new(pb.RangeResponse)
		size := 0
		return s.scan(ctx, req, func(page *kvpb.ScanPage) error {
			if size += proto.Size(page); size > maxRangeSize {
				return fmt.Errorf("%w: set a limit, or use RangeStream", backend.Exceeded("result size", maxRangeSize))
			}
			resp.Kvs = append(resp.Kvs, rangeItems(req, page.Items)...)
			s.conclude(resp, page)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	return resp, nil
}

// RangeStream holds each page back until the next, since only the last chunk has
// the header and the count.
func (s kvServer) RangeStream(req *pb.RangeRequest, stream pb.KV_RangeStreamServer) error {
	switch err := checkRange(req); {
	case err != nil:
		return err
	case req.SortOrder == pb.RangeRequest_DESCEND, req.SortOrder == pb.RangeRequest_ASCEND && req.SortTarget != pb.RangeRequest_KEY:
		return status.Error(codes.Unimplemented, "RangeStream does not support custom sort orders")
	case isFiltered(req):
		return status.Error(codes.Unimplemented, "RangeStream does not support revision filters")
	}
	ctx := stream.Context()
	var chunk *pb.RangeResponse
	err := s.persist(ctx, func() error {
		err := s.scan(ctx, req, func(page *kvpb.ScanPage) error {
			kvs := chunk.GetKvs()
			if len(page.Items) > 0 {
				if len(kvs) > 0 {
					if err := stream.Send(&pb.RangeStreamResponse{RangeResponse: &pb.RangeResponse{Kvs: kvs}}); err != nil {
						return err
					}
				}
				kvs = rangeItems(req, page.Items)
			}
			chunk = &pb.RangeResponse{Kvs: kvs}
			s.conclude(chunk, page)
			return nil
		})
		if chunk != nil {
			return toEtcd(err) // final: another attempt would repeat keys
		}
		return err
	})
	if err != nil {
		return err
	}
	return stream.Send(&pb.RangeStreamResponse{RangeResponse: chunk})
}

// scan may start again, since a future revision is refused before the first page.
func (s kvServer) scan(ctx context.Context, req *pb.RangeRequest, take func(*kvpb.ScanPage) error) error {
	b := s.BackendOf(ctx)
	err := b.Scan(ctx, scanRequest(req, req.Serializable), take)
	if mayLag(req.Serializable, err) {
		return b.Scan(ctx, scanRequest(req, false), take)
	}
	return err
}

func scanRequest(req *pb.RangeRequest, stale bool) *kvpb.ScanRequest {
	op := scanOp(req)
	return &kvpb.ScanRequest{Span: op.Span, Selection: op.Selection, Limit: op.Limit, KeysOnly: op.KeysOnly, Stale: stale}
}

// conclude completes resp as if page were the last.
func (s kvServer) conclude(resp *pb.RangeResponse, page *kvpb.ScanPage) {
	resp.Header, resp.Count, resp.More = s.header(page.Lsn), int64(page.Count), page.More
}
