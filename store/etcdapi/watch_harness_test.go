package etcdapi_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/store/client"
)

// rawWatch is a Watch call without clientv3's help.
type rawWatch struct {
	t *testing.T
	pb.Watch_WatchClient
}

func openWatch(ctx context.Context, t *testing.T, c *clientv3.Client) rawWatch {
	t.Helper()
	stream, err := pb.NewWatchClient(c.ActiveConnection()).Watch(ctx, grpc.MaxCallRecvMsgSize(64<<20))
	check(t, err)
	return rawWatch{t, stream}
}

func (w rawWatch) create(req *pb.WatchCreateRequest) {
	w.t.Helper()
	check(w.t, w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: req}}))
}

func (w rawWatch) cancel(id int64) {
	w.t.Helper()
	check(w.t, w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}}))
}

func (w rawWatch) progress() {
	w.t.Helper()
	check(w.t, w.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}}))
}

func (w rawWatch) next() *pb.WatchResponse {
	w.t.Helper()
	resp, err := w.Recv()
	check(w.t, err)
	return resp
}

// want checks the next responses, each written as "id@revision" and what else it says.
func (w rawWatch) want(responses ...string) {
	w.t.Helper()
	for _, want := range responses {
		resp := w.next()
		got := fmt.Sprintf("%d@%d", resp.WatchId, resp.Header.Revision)
		if resp.Created {
			got += " created"
		}
		if resp.Canceled {
			got += strings.TrimRight(" canceled "+resp.CancelReason, " ")
		}
		if resp.CompactRevision != 0 {
			got += fmt.Sprint(" below ", resp.CompactRevision)
		}
		for _, event := range resp.Events {
			got += " " + showWatchEvent(event)
		}
		if got != want {
			w.t.Fatalf("got  %s\nwant %s", got, want)
		}
	}
}

func showWatchEvent(e *mvccpb.Event) string {
	text := fmt.Sprintf("%s=%.8s", e.Kv.Key, e.Kv.Value)
	if e.Type == mvccpb.Event_DELETE {
		text = "-" + string(e.Kv.Key)
	}
	if e.PrevKv != nil {
		text += fmt.Sprintf("(%s)", e.PrevKv.Value)
	}
	return text
}

// watched writes a key through the store's own client, and returns the revision.
func watched(t *testing.T, c *client.Client, key, value string) int64 {
	t.Helper()
	result, err := c.Put(t.Context(), []byte(key), []byte(value))
	check(t, err)
	return int64(result.LSN)
}

// nextWatched returns the next response of one of clientv3's watches.
func nextWatched(t *testing.T, ch clientv3.WatchChan) clientv3.WatchResponse {
	t.Helper()
	resp, open := <-ch
	if !open {
		t.Fatal("the watch has ended")
	}
	return resp
}
