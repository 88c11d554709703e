package etcddiff

import (
	"bytes"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

const (
	// moves is the length of a script. A move is a request and those that it needs.
	moves = 400
	// maxWatches bounds the watches that are open at once.
	maxWatches = 6
)

// step is a request and etcd's answer.
type step struct {
	request proto.Message
	want    answer
}

// script is what a seed did to a new etcd.
type script struct {
	steps []step
	// fragments counts the fragments, which the steps no longer show.
	fragments int
}

// recorder writes a script, and learns from etcd's answers what to ask next.
type recorder struct {
	generator
	t     *testing.T
	etcd  *caller
	steps []step
	// starts holds the start revision of each open watch.
	starts map[int64]int64
}

func record(t *testing.T, seed uint64) script {
	t.Helper()
	r := &recorder{
		generator: generator{Rand: rand.New(rand.NewPCG(seed, 0)), head: 1},
		t:         t, etcd: dial(t, startEtcd(t)), starts: map[int64]int64{},
	}
	for range moves {
		r.move()
	}
	r.largeRequests()
	r.ask(&pb.RangeRequest{Key: []byte{0}, RangeEnd: openEnd})
	return script{r.steps, r.etcd.watch.fragments}
}

// ask records one step, and reports whether etcd accepted the request.
func (r *recorder) ask(request proto.Message) bool {
	if r.differsByDesign(request) {
		return false
	}
	got := r.etcd.ask(r.t.Context(), request)
	if code := got.err.Code(); code == codes.Unknown || code == codes.DeadlineExceeded || code == codes.Unavailable {
		r.t.Fatalf("etcd failed at step %d, %s: %v", len(r.steps), show(request), got.err)
	}
	r.steps = append(r.steps, step{request, got})
	for _, m := range got.messages {
		if m, ok := m.(interface{ GetHeader() *pb.ResponseHeader }); ok {
			r.head = max(r.head, m.GetHeader().GetRevision())
		}
	}
	return got.err == nil
}

func (r *recorder) move() {
	switch n := r.IntN(100); {
	case n < 24:
		r.ask(r.put())
	case n < 44:
		r.ask(r.rangeRequest())
	case n < 48:
		r.ask(streamed{r.rangeRequest()})
	case n < 52:
		r.ask(r.deleteRange())
	case n < 76:
		r.ask(r.txn(2))
	case n < 77:
		r.ask(r.longTxn())
	case n < 79:
		r.compact()
	case n < 83:
		if grant := r.grant(); r.ask(grant) && lasting(grant) {
			r.leases = append(r.leases, grant.ID)
		}
	case n < 85:
		id := r.lease()
		r.ask(&pb.LeaseRevokeRequest{ID: id})
		r.leases = slices.DeleteFunc(r.leases, func(l int64) bool { return l == id })
	case n < 90:
		r.ask(pick[proto.Message](&r.generator,
			&pb.LeaseTimeToLiveRequest{ID: r.lease(), Keys: true}, &pb.LeaseTimeToLiveRequest{ID: r.lease()},
			&pb.LeaseKeepAliveRequest{ID: r.lease()}, &pb.LeaseLeasesRequest{}))
	case n < 96 && len(r.starts) < maxWatches:
		r.openWatch(r.watch())
	case n < 98:
		r.catchUp()
		r.cancelWatch(pick(&r.generator, append(slices.Sorted(maps.Keys(r.starts)), 99)...))
	case n < 99:
		r.catchUp()
	default:
		r.ask(&pb.WatchRequest{}) // of no kind
	}
}

// compact lets the watches catch up first. Whether one that is behind loses
// events or previous values to a compaction is a race.
func (r *recorder) compact() {
	r.catchUp()
	if c := (&pb.CompactionRequest{Revision: r.revision(), Physical: r.oneIn(3)}); r.ask(c) {
		r.floor = c.Revision
	}
}

func (r *recorder) openWatch(w *pb.WatchCreateRequest) {
	r.ask(create(w))
	ack, ok := r.steps[len(r.steps)-1].want.messages[0].(*pb.WatchResponse)
	if !ok || ack.Canceled {
		return
	}
	r.starts[ack.WatchId] = w.StartRevision
	if 0 < w.StartRevision && w.StartRevision < r.floor {
		r.ask(awaitCompacted{w})
		r.cancelWatch(ack.WatchId) // until then, etcd reports no progress on the stream
	}
}

func (r *recorder) cancelWatch(id int64) {
	r.ask(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: &pb.WatchCancelRequest{WatchId: id}}})
	delete(r.starts, id)
}

// catchUp collects the events of every watch. Progress is reported only once
// all have started, so it writes until they have, and at least once.
func (r *recorder) catchUp() {
	if len(r.starts) == 0 {
		return
	}
	for until := max(r.head+1, slices.Max(slices.Collect(maps.Values(r.starts)))); r.head < until; {
		r.ask(&pb.PutRequest{Key: []byte(pick(&r.generator, keys...)), Value: []byte("tick")})
	}
	r.ask(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
}

// largeRequests sends requests that are too large or cannot be parsed, and makes
// a revision that needs fragments. It comes last, since every later read of that
// history would be slow.
func (r *recorder) largeRequests() {
	filler := func(kib int) []byte { return bytes.Repeat([]byte{'v'}, kib<<10+r.IntN(1024)) }
	tooLarge := &pb.PutRequest{Key: []byte("a"), Value: filler(1537)}
	r.ask(tooLarge)
	r.ask(&pb.TxnRequest{Failure: []*pb.RequestOp{{Request: &pb.RequestOp_RequestPut{RequestPut: tooLarge}}}})
	r.ask(&pb.PutRequest{Key: []byte("a"), Value: filler(2049)}) // beyond what gRPC lets in

	cut := &pb.PutRequest{Key: []byte("a")}
	cut.ProtoReflect().SetUnknown([]byte{0x12, 0x7f}) // a value whose bytes are missing
	r.ask(cut)

	r.catchUp()
	for _, id := range slices.Sorted(maps.Keys(r.starts)) {
		r.cancelWatch(id)
	}
	for _, key := range []string{"a/1", "a/2"} {
		r.ask(&pb.PutRequest{Key: []byte(key), Value: filler(pick(&r.generator, 1100, 1534))})
	}
	for _, fragment := range []bool{true, false} {
		r.openWatch(&pb.WatchCreateRequest{Key: []byte("a/"), RangeEnd: []byte("a0"), PrevKv: true, Fragment: fragment})
	}
	r.ask(&pb.DeleteRangeRequest{Key: []byte("a/"), RangeEnd: []byte("a0")})
	r.catchUp()
}
