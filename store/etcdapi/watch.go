package etcdapi

import (
	"context"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rangestore/rangestore/internal/wake"
)

const (
	// maxWatchStreams bounds the Watch calls of one server, and further ones are
	// refused. Each is one of the member's followers, and a quarter of those are
	// left for the store's own clients.
	maxWatchStreams = 3072
	// watchProgressInterval is etcd's default for periodic progress.
	watchProgressInterval = 10 * time.Minute
)

type watchServer struct {
	pb.UnimplementedWatchServer
	*member
	progressInterval time.Duration
	streams          atomic.Int64
}

func (ws *watchServer) Watch(call pb.Watch_WatchServer) error {
	defer ws.streams.Add(-1)
	if ws.streams.Add(1) > maxWatchStreams {
		return rpctypes.ErrGRPCRequestTooManyRequests
	}
	ctx, cancel := ws.whileLed(call.Context())
	defer cancel(nil)
	s := &watchStream{watchServer: ws, changed: wake.New(), send: call.Send, watches: map[int64]*watch{}, notified: time.Now()}

	// Only returning interrupts Recv, so the listener cannot be waited for. It is
	// kept from sending instead.
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.send = func(*pb.WatchResponse) error { return context.Canceled }
	}()
	go func() {
		if err := s.listen(ctx, call.Recv); err != nil {
			cancel(err)
		}
	}()
	return s.follow(ctx)
}
