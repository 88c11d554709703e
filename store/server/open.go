package server

import (
	"fmt"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv"
)

// gRPC has one limit on the size of all requests, far above a health check's.
// So few calls without a token may be receiving at once, and none keeps much.
const (
	maxOpenReads   = 32
	maxOpenRequest = 1 << 10
)

// openStream is a call that needs no token.
type openStream struct {
	grpc.ServerStream
	reads  *semaphore.Weighted
	refuse func(error) error
}

func (s openStream) RecvMsg(m any) error {
	if !s.reads.TryAcquire(1) {
		return s.refuse(fmt.Errorf("%w: the member is receiving %d calls without a token", kv.ErrOverloaded, maxOpenReads))
	}
	defer s.reads.Release(1)
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	if size := proto.Size(m.(proto.Message)); size > maxOpenRequest {
		return s.refuse(fmt.Errorf("%w: a call without a token has %d bytes, over the limit of %d", kv.ErrInvalid, size, maxOpenRequest))
	}
	return nil
}
