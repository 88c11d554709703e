package etcddiff

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// patience is how long a server may take over one step.
const patience = 20 * time.Second

// streamed is a Range request that goes to RangeStream.
type streamed struct{ *pb.RangeRequest }

// answer is all that a server said to one request.
type answer struct {
	messages []proto.Message
	err      *status.Status // nil if there was no error
}

// caller puts one request at a time to a server.
type caller struct {
	kv    pb.KVClient
	lease pb.LeaseClient
	watch *watchStream
	// head is the revision of the last Put.
	head int64
}

func dial(t *testing.T, addr string, opts ...grpc.DialOption) *caller {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(opts,
		grpc.WithNoProxy(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := conn.Close(); err != nil {
			t.Error(err)
		}
	})
	return &caller{kv: pb.NewKVClient(conn), lease: pb.NewLeaseClient(conn), watch: openWatchStream(t, conn)}
}

// ask sends a request and returns the normalised answer.
func (c *caller) ask(ctx context.Context, request proto.Message) answer {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	messages, err := c.send(ctx, request)
	for _, m := range messages {
		normalise(request, m)
	}
	return answer{messages, status.Convert(err)}
}

func (c *caller) send(ctx context.Context, request proto.Message) ([]proto.Message, error) {
	switch r := request.(type) {
	case *pb.RangeRequest:
		return one(c.kv.Range(ctx, r))
	case streamed:
		return one(c.rangeStream(ctx, r.RangeRequest))
	case *pb.PutRequest:
		resp, err := c.kv.Put(ctx, r)
		c.head = max(c.head, resp.GetHeader().GetRevision())
		return one(resp, err)
	case *pb.DeleteRangeRequest:
		return one(c.kv.DeleteRange(ctx, r))
	case *pb.TxnRequest:
		return one(c.kv.Txn(ctx, r))
	case *pb.CompactionRequest:
		return one(c.kv.Compact(ctx, r))
	case *pb.LeaseGrantRequest:
		return one(c.grant(ctx, r))
	case *pb.LeaseRevokeRequest:
		return one(c.lease.LeaseRevoke(ctx, r))
	case *pb.LeaseKeepAliveRequest:
		return one(c.keepAlive(ctx, r))
	case *pb.LeaseTimeToLiveRequest:
		return one(c.lease.LeaseTimeToLive(ctx, r))
	case *pb.LeaseLeasesRequest:
		return one(c.lease.LeaseLeases(ctx, r))
	case *pb.WatchRequest:
		if r.GetProgressRequest() != nil {
			return c.watch.catchUp(ctx, r, c.head)
		}
		return c.watch.control(ctx, r)
	case awaitCompacted:
		return c.watch.compacted(ctx)
	}
	return nil, fmt.Errorf("no call takes a %T", request)
}

func one(response proto.Message, err error) ([]proto.Message, error) {
	if err != nil {
		return nil, err
	}
	return []proto.Message{response}, nil
}

func (c *caller) rangeStream(ctx context.Context, r *pb.RangeRequest) (*pb.RangeResponse, error) {
	stream, err := c.kv.RangeStream(ctx, r)
	if err != nil {
		return nil, err
	}
	whole := &pb.RangeResponse{}
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return whole, nil
		} else if err != nil {
			return nil, err
		}
		joinChunk(whole, chunk)
	}
}

// grant revokes at once a lease that a script cannot keep: one that the server
// named, or one that would expire at a step of its own choosing.
func (c *caller) grant(ctx context.Context, r *pb.LeaseGrantRequest) (*pb.LeaseGrantResponse, error) {
	resp, err := c.lease.LeaseGrant(ctx, r)
	if err != nil || lasting(r) {
		return resp, err
	}
	_, err = c.lease.LeaseRevoke(ctx, &pb.LeaseRevokeRequest{ID: resp.ID})
	if errors.Is(err, rpctypes.ErrGRPCLeaseNotFound) && r.TTL < longTTL {
		err = nil
	}
	return resp, err
}

func lasting(r *pb.LeaseGrantRequest) bool { return r.ID != 0 && r.TTL >= longTTL }

func (c *caller) keepAlive(ctx context.Context, r *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error) {
	stream, err := c.lease.LeaseKeepAlive(ctx)
	if err != nil {
		return nil, err
	}
	if err := stream.Send(r); err != nil {
		return nil, err
	}
	return stream.Recv()
}
