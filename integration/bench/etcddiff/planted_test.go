package etcddiff

import (
	"context"
	"errors"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// A fault changes a response on its way from etcd, or replaces its error.
type fault func(response any, err error) error

func onResponse[T any](change func(T)) fault {
	return func(response any, err error) error {
		if r, ok := response.(T); ok && err == nil {
			change(r)
		}
		return err
	}
}

// A second etcd passes the script, and fails it at a step of the right kind
// once its answers are tampered with.
func TestPlantedDifferencesAreFound(t *testing.T) {
	s := record(t, 1)
	tests := map[string]func(*testing.T){}
	for name, plant := range map[string]struct {
		fault fault
		want  string
	}{
		"none":  {fault: func(_ any, err error) error { return err }},
		"count": {onResponse(func(r *pb.RangeResponse) { r.Count = int64(len(r.Kvs)) }), "RangeRequest"},
		"TTL":   {onResponse(func(r *pb.LeaseTimeToLiveResponse) { r.TTL = min(r.TTL, 60) }), "LeaseTimeToLiveRequest"},
		"lost event": {onResponse(func(r *pb.WatchResponse) {
			r.Events = r.Events[:min(len(r.Events), 1)]
		}), "progress_request"},
		"error text": {func(_ any, err error) error {
			if errors.Is(err, rpctypes.ErrGRPCDuplicateKey) {
				return status.Error(status.Code(err), "duplicate key")
			}
			return err
		}, "TxnRequest"},
	} {
		tests[name] = func(t *testing.T) {
			got := s.play(t, dial(t, startEtcd(t), plant.fault.options()...))
			if (got == "") != (plant.want == "") || !strings.Contains(got, plant.want) {
				t.Errorf("want a difference at %q, got %q", plant.want, got)
			}
		}
	}
	runTogether(t, tests)
}

func (f fault) options() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, request, response any,
			conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			return f(response, invoke(ctx, method, request, response, conn, opts...))
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn,
			method string, open grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, desc, conn, method, opts...)
			return faultyStream{stream, f}, err
		}),
	}
}

type faultyStream struct {
	grpc.ClientStream
	fault fault
}

func (s faultyStream) RecvMsg(m any) error { return s.fault(m, s.ClientStream.RecvMsg(m)) }
