package etcdapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

const (
	// maxWatches bounds the watches of one stream, whose keys may add up to
	// [kv.MaxFollowSpansSize]. Further ones are refused, and the stream goes on.
	maxWatches = 32 << 10
	// maxProgressRequests bounds those that wait. Further ones share their answers.
	maxProgressRequests = 128
	// headPatience is how long a stream waits for a quorum to tell it the revision.
	headPatience = time.Second
	// noWatch is the id in a refusal, and in progress that speaks for every watch.
	noWatch = -1
)

// These have etcd's words.
var (
	errEmptyWatch     = errors.New("mvcc: watcher range is empty")
	errDuplicateWatch = errors.New("mvcc: duplicate watch ID provided on the WatchStream")
)

// watch is one of a stream's watches.
type watch struct {
	id   int64
	span kv.Span
	// start is the first revision that is wanted, or 0 for those after created.
	start uint64
	// created and floor are the store's revision and compaction floor at the creation.
	created, floor                              uint64
	previous, noPut, noDelete, fragment, notify bool

	// Invariant: every event through at has been sent and none after it, and the
	// member has reached at. The stream's mu guards these three.
	at uint64
	// active says that events were sent since the last periodic progress.
	active bool
	// ended is set once it is cancelled or compacted. As in etcd, a compacted watch
	// keeps its id until the client cancels it.
	ended bool
}

func (w *watch) size() int { return len(w.span.Start) + len(w.span.End) }

// watchStream is one Watch call. One goroutine answers its requests, and another
// follows the store.
type watchStream struct {
	*watchServer
	// changed is raised when a watch comes or goes.
	changed wake.Signal

	// mu guards the rest, and is held while sending. So a client that does not read
	// stops both goroutines, and nothing queues up for it.
	mu      sync.Mutex
	send    func(*pb.WatchResponse) error
	watches map[int64]*watch
	nextID  int64
	// size adds up the watches' keys.
	size int
	pass *watchPass
	// trimmed says that the last pass found history gone.
	trimmed bool
	// asked counts the progress requests that wait for the watches to reach askedAt.
	asked   int
	askedAt uint64
	// notified is when periodic progress was last due.
	notified time.Time
}

// listen answers requests in order. A client that has sent its last keeps its watches.
func (s *watchStream) listen(ctx context.Context, receive func() (*pb.WatchRequest, error)) error {
	for {
		req, err := receive()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case req.GetCreateRequest() != nil:
			err = s.create(ctx, req.GetCreateRequest())
		case req.GetCancelRequest() != nil:
			err = s.cancel(ctx, req.GetCancelRequest().GetWatchId())
		case req.GetProgressRequest() != nil:
			err = s.requestProgress(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// head reads the revision and the floor, and checks that the caller may read span,
// if there is one. It asks a quorum, since a write that this member has acknowledged
// need not have reached it yet. Without one it goes by what the member has.
func (s *watchStream) head(ctx context.Context, span *kvpb.Span) (*kvpb.Response, error) {
	read := func(ctx context.Context, stale bool) (*kvpb.Response, error) {
		txn := new(kvpb.Txn)
		if span != nil {
			// Access is checked in both branches, and this one never runs.
			txn.ElseOps = []*kvpb.Op{{Kind: kvpb.Op_KIND_SCAN, Span: span}}
		}
		return s.call(ctx, &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: txn, Stale: stale}}})
	}
	patient, cancel := context.WithTimeout(ctx, headPatience)
	defer cancel()
	resp, err := read(patient, !s.local.HasLeader())
	if err != nil && (patient.Err() != nil || errors.Is(err, kv.ErrUnavailable)) {
		return read(ctx, true)
	}
	return resp, err
}

func (s *watchStream) create(ctx context.Context, req *pb.WatchCreateRequest) error {
	key, end := req.GetKey(), req.GetRangeEnd()
	if len(key) == 0 {
		key = []byte{0}
	}
	span := spanOf(key, end)
	switch {
	case req.GetStartRevision() < 0:
		return s.refuse(ctx, rpctypes.ErrCompacted)
	case len(end) > 0 && !bytes.Equal(end, []byte{0}) && bytes.Compare(key, end) >= 0:
		return s.refuse(ctx, errEmptyWatch)
	case string(key) >= kv.Reserved:
		return s.refuse(ctx, fmt.Errorf("%w: the keys from %q up are reserved", kv.ErrInvalid, kv.Reserved))
	}
	head, err := s.head(ctx, span)
	switch {
	case errors.Is(err, kv.ErrDenied):
		return s.refuse(ctx, rpctypes.ErrGRPCPermissionDenied)
	case errors.Is(err, kv.ErrInvalid), errors.Is(err, kv.ErrLimit):
		return s.refuse(ctx, err)
	case err != nil:
		return err
	}
	w := &watch{
		id: req.GetWatchId(), span: convert.Span(span).Clip(), start: uint64(req.GetStartRevision()),
		created: head.GetLsn(), floor: head.GetCompacted(), at: head.GetLsn(),
		previous: req.GetPrevKv(), fragment: req.GetFragment(), notify: req.GetProgressNotify(),
		noPut:    slices.Contains(req.GetFilters(), pb.WatchCreateRequest_NOPUT),
		noDelete: slices.Contains(req.GetFilters(), pb.WatchCreateRequest_NODELETE),
	}
	if w.start != 0 {
		w.at = min(w.at, rangefollow.Since(w.start).LSN)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.add(w); err != nil {
		return s.send(s.refusal(w.created, err))
	}
	resp := s.response(w.id, w.created)
	resp.Created = true
	if err := s.send(resp); err != nil {
		return err
	}
	if w.start != 0 && w.start < w.floor {
		return s.compacted(w, w.floor)
	}
	s.regroup()
	return nil
}

// add gives w an id if it has chosen none. It needs mu.
func (s *watchStream) add(w *watch) error {
	switch {
	case w.id != 0 && s.watches[w.id] != nil:
		return errDuplicateWatch
	case len(s.watches) >= maxWatches:
		return fmt.Errorf("%w: a stream may have %d watches", kv.ErrLimit, maxWatches)
	case s.size+w.size() > kv.MaxFollowSpansSize:
		return fmt.Errorf("%w: the keys of a stream's watches may add up to %d bytes", kv.ErrLimit, kv.MaxFollowSpansSize)
	case w.id == 0:
		for s.watches[s.nextID] != nil {
			s.nextID++
		}
		w.id = s.nextID
		s.nextID++
	}
	s.watches[w.id] = w
	s.size += w.size()
	return nil
}

// cancel says nothing about an id that it does not know.
func (s *watchStream) cancel(ctx context.Context, id int64) error {
	head, err := s.head(ctx, nil)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[id]
	if w == nil {
		return nil
	}
	delete(s.watches, id)
	s.size -= w.size()
	w.ended = true
	s.regroup()
	resp := s.response(id, head.GetLsn())
	resp.Canceled = true
	return s.send(resp)
}

// compacted ends a watch whose events before oldest are gone. As in etcd, the header
// has no revision. It needs mu.
func (s *watchStream) compacted(w *watch, oldest uint64) error {
	w.ended = true
	resp := s.response(w.id, 0)
	resp.Canceled, resp.CompactRevision = true, int64(oldest)
	return s.send(resp)
}

// refuse answers a request to create a watch. The stream's other watches go on.
func (s *watchStream) refuse(ctx context.Context, reason error) error {
	head, err := s.head(ctx, nil)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.send(s.refusal(head.GetLsn(), reason))
}

func (s *watchStream) refusal(revision uint64, reason error) *pb.WatchResponse {
	return &pb.WatchResponse{Header: s.header(revision), WatchId: noWatch, Created: true, Canceled: true, CancelReason: reason.Error()}
}

func (s *watchStream) response(id int64, revision uint64) *pb.WatchResponse {
	return &pb.WatchResponse{Header: s.header(revision), WatchId: id}
}

// live yields the watches that have not ended. It needs mu.
func (s *watchStream) live(yield func(*watch) bool) {
	for _, w := range s.watches {
		if !w.ended && !yield(w) {
			return
		}
	}
}
