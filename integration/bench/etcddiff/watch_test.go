package etcddiff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

const (
	// noWatch is the id in a response that belongs to no one watch.
	noWatch = -1
	// fragmentSize is the size at which etcd cuts a response into fragments.
	fragmentSize = 2 << 20
	// progressRetry paces requests for progress, which etcd drops while a watch is behind.
	progressRetry = 20 * time.Millisecond
)

// awaitCompacted is the step that waits for a new watch to be told that it
// starts below the compaction floor. It sends nothing.
type awaitCompacted struct{ *pb.WatchCreateRequest }

// watchStream makes one stream of watches repeatable. Events arrive when they
// will, so it holds them back until a request for progress shows that all are in.
type watchStream struct {
	stream    pb.Watch_WatchClient
	responses chan *pb.WatchResponse
	err       error // why responses was closed

	watches map[int64]*watch
	// notices holds the compacted answers that no step has collected.
	notices []proto.Message
	// fragments counts the responses that were flagged as such.
	fragments int
}

// watch is what a watch asked for, and has received since the last progress.
type watch struct {
	request *pb.WatchCreateRequest
	held    *pb.WatchResponse
	// complete is the last revision that may have no more events.
	complete int64
}

func openWatchStream(t *testing.T, conn *grpc.ClientConn) *watchStream {
	t.Helper()
	stream, err := pb.NewWatchClient(conn).Watch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	w := &watchStream{stream: stream, responses: make(chan *pb.WatchResponse), watches: map[int64]*watch{}}
	go func() {
		defer close(w.responses)
		for {
			var resp *pb.WatchResponse
			if resp, w.err = stream.Recv(); w.err != nil {
				return
			}
			select {
			case w.responses <- resp:
			case <-t.Context().Done():
				return
			}
		}
	}()
	return w
}

// control sends a request and returns its acknowledgements. Some have none, so
// it is followed by a create that is always refused, whose answer marks the end.
func (w *watchStream) control(ctx context.Context, r *pb.WatchRequest) ([]proto.Message, error) {
	for _, r := range []*pb.WatchRequest{r, create(&pb.WatchCreateRequest{StartRevision: -1})} {
		if err := w.stream.Send(r); err != nil {
			return nil, err
		}
	}
	var acks []proto.Message
	for asked := r.GetCreateRequest(); ; {
		resp, err := w.next(ctx, nil)
		switch {
		case err != nil:
			return acks, err
		case resp.Created && asked == nil:
			return append(acks, resp), nil
		case resp.Created:
			if !resp.Canceled {
				w.watches[resp.WatchId] = &watch{request: asked}
			}
			acks, asked = append(acks, resp), nil
		case resp.Canceled && resp.CompactRevision == 0:
			delete(w.watches, resp.WatchId)
			acks = append(acks, resp)
		}
	}
}

// compacted waits for a compacted answer.
func (w *watchStream) compacted(ctx context.Context) ([]proto.Message, error) {
	for len(w.notices) == 0 {
		if _, err := w.next(ctx, nil); err != nil {
			return nil, err
		}
	}
	notices := w.notices
	w.notices = nil
	return notices, nil
}

// catchUp asks for progress until it reaches head, and returns the events that
// came before, by watch, and the progress. A Put must come between the last
// create and this, or a late answer to an earlier request could pass for it.
func (w *watchStream) catchUp(ctx context.Context, r *pb.WatchRequest, head int64) ([]proto.Message, error) {
	retry := time.NewTicker(progressRetry)
	defer retry.Stop()
	var all []proto.Message
	for resp := (*pb.WatchResponse)(nil); ; {
		if resp == nil {
			if err := w.stream.Send(r); err != nil {
				return nil, err
			}
		}
		var err error
		if resp, err = w.next(ctx, retry.C); err != nil {
			return nil, err
		}
		switch {
		case resp == nil:
		case resp.Created || resp.Canceled:
			all = append(all, resp)
		case resp.WatchId == noWatch && resp.Header.GetRevision() >= head:
			for _, id := range slices.Sorted(maps.Keys(w.watches)) {
				if watch := w.watches[id]; watch.held != nil {
					all, watch.held = append(all, watch.held), nil
				}
			}
			all, w.notices = append(all, w.notices...), nil
			return append(all, resp), nil
		}
	}
}

// next returns the next response, having kept any events or compacted answer in
// it. It returns nil if wake fires first.
func (w *watchStream) next(ctx context.Context, wake <-chan time.Time) (*pb.WatchResponse, error) {
	select {
	case <-ctx.Done():
		return nil, fmt.Errorf("waiting on the watch stream: %w", ctx.Err())
	case <-wake:
		return nil, nil
	case resp, ok := <-w.responses:
		switch {
		case !ok:
			return nil, w.err
		case resp.CompactRevision != 0:
			w.notices = append(w.notices, resp)
		case len(resp.Events) > 0:
			return resp, w.hold(resp)
		}
		return resp, nil
	}
}

// hold checks the rules that any grouping of events obeys, since joinEvents
// then forgets the grouping.
func (w *watchStream) hold(resp *pb.WatchResponse) error {
	watch := w.watches[resp.WatchId]
	first, last := resp.Events[0].Kv.GetModRevision(), resp.Events[len(resp.Events)-1].Kv.GetModRevision()
	var broken string
	switch {
	case watch == nil:
		broken = "the watch is not acknowledged, or is canceled"
	case first <= watch.complete:
		broken = "an earlier response completed that revision"
	case resp.Header.GetRevision() < last:
		broken = "the header is older than the events"
	case resp.Fragment && !watch.request.Fragment:
		broken = "a fragment that was not asked for"
	case watch.request.Fragment && len(resp.Events) > 1 && proto.Size(resp) >= fragmentSize:
		broken = "too large for a fragment"
	}
	if broken != "" {
		return fmt.Errorf("events of watch %d at revisions %d to %d: %s", resp.WatchId, first, last, broken)
	}
	if resp.Fragment {
		w.fragments++
	} else {
		watch.complete = last
	}
	watch.held = joinEvents(watch.held, resp)
	return nil
}

func create(r *pb.WatchCreateRequest) *pb.WatchRequest {
	return &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: r}}
}
