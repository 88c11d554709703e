package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// streamBudget bounds the memory of one Calls stream. From its arrival until
	// its response is sent, a request is charged for both. When the budget is spent
	// the stream is not read, which stops the sender. It has room for about 8,000
	// small writes, and nearly as many small reads.
	streamBudget = 256 << 20
	// callCharge covers a call's bookkeeping, and a response that holds an
	// error, a range or a session.
	callCharge = 32 << 10
	// While a server holds more than serverBacklog of unsent results, a stream
	// that holds more than streamBacklog has further ones dropped. So clients that
	// stop reading cannot add up, and one that keeps up is not affected.
	serverBacklog = 64 << 20
	streamBacklog = 1 << 20
	// smallResult is the size up to which a query's result is never dropped, since
	// the refusal would save little.
	smallResult = 512

	// A command is charged for the largest result that it can have. That would let
	// only 127 reads share a quorum round, so a query is charged for at most
	// resultMargin times the stream's recent results. A result that is larger still
	// is bounded by the backlog, and a query that loses its result can run again.
	resultMargin = 16
	// resultMemory is over how many queries a large result is mostly forgotten.
	resultMemory = 64
)

// callStream is the server's end of one Calls stream.
type callStream struct {
	stream  kvpb.Store_CallsServer
	backend backend.Backend
	budget  *semaphore.Weighted
	filled  wake.Signal // signalled when answers stops being empty

	// serverUnsent counts the results that wait on all of the server's streams.
	serverUnsent *atomic.Int64

	// recentResult is the size of the largest result of a query, fading with each
	// later one. It is written under mu.
	recentResult atomic.Int64

	mu      sync.Mutex
	answers []answer
	unsent  int64 // this stream's part of serverUnsent
	ended   bool
}

type answer struct {
	tag    uint64
	charge int64
	// size is that of a response that may hold results, and otherwise 0.
	size int64
	resp *kvpb.Response
}

func serveCalls(stream kvpb.Store_CallsServer, b backend.Backend, unsent *atomic.Int64) error {
	s := &callStream{serverUnsent: unsent, stream: stream, backend: b, budget: semaphore.NewWeighted(streamBudget), filled: wake.New()}
	s.recentResult.Store(kv.MaxValueSize)
	ctx, cancel := context.WithCancel(stream.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		defer cancel()
		s.send(ctx)
	})
	defer s.end()
	defer sender.Wait()
	defer cancel()
	return s.receive(ctx)
}

// receive starts requests until the peer has sent its last, and then waits
// until all are answered.
func (s *callStream) receive(ctx context.Context) error {
	for {
		batch, err := s.stream.Recv()
		if errors.Is(err, io.EOF) {
			return s.budget.Acquire(ctx, streamBudget)
		}
		if err != nil {
			return err
		}
		tags, requests := batch.GetTags(), batch.GetRequests()
		if len(tags) != len(requests) {
			return toStatus(fmt.Errorf("%w: a batch has %d tags for %d requests", kv.ErrInvalid, len(tags), len(requests)))
		}
		for i, req := range requests {
			tag, charge := tags[i], s.chargeOf(req)
			if err := s.budget.Acquire(ctx, charge); err != nil {
				return err
			}
			s.backend.Call(req, func(resp *kvpb.Response) { s.gather(req, answer{tag: tag, charge: charge, resp: resp}) })
		}
	}
}

func (s *callStream) gather(req *kvpb.Request, a answer) {
	if backend.LargestResult(req) > 0 {
		a.size = int64(proto.Size(a.resp))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	alwaysKept := int64(callCharge)
	if backend.IsQuery(req) {
		recent := s.recentResult.Load()
		s.recentResult.Store(max(a.size, recent-recent/resultMemory))
		alwaysKept = smallResult
	}
	if a.size > alwaysKept && s.unsent > streamBacklog && s.serverUnsent.Load() > serverBacklog {
		a.resp, a.size = dropped(req), 0
	}
	s.hold(a.size)
	if s.answers = append(s.answers, a); len(s.answers) == 1 {
		s.filled.Raise()
	}
}

// dropped stands for a result that there is no room for. A command has run, and
// a retry under its id gets the remembered answer.
func dropped(req *kvpb.Request) *kvpb.Response {
	kind := kv.ErrOutcomeUnknown
	if backend.IsQuery(req) {
		kind = kv.ErrOverloaded
	}
	return backend.Failure(fmt.Errorf("%w: the result was dropped, since too many wait to be read", kind))
}

// hold is called with mu held.
func (s *callStream) hold(size int64) {
	s.unsent += size
	s.serverUnsent.Add(size)
}

func (s *callStream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hold(-s.unsent)
	s.ended, s.answers = true, nil
}

// send sends whatever gathered while it last sent. A failed Send ends the
// stream, and so reaches receive too.
func (s *callStream) send(ctx context.Context) {
	var taken []answer
	for {
		select {
		case <-s.filled:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		taken, s.answers = s.answers, taken[:0]
		s.mu.Unlock()
		for rest := taken; len(rest) > 0; {
			batch, charge, held := cutResponses(rest)
			if s.stream.Send(batch) != nil {
				return
			}
			clear(rest[:len(batch.Tags)])
			rest = rest[len(batch.Tags):]
			s.budget.Release(charge)
			s.mu.Lock()
			s.hold(-held)
			s.mu.Unlock()
		}
	}
}

// cutResponses returns the first batch of answers, what it was charged, and
// how much of the backlog it is.
func cutResponses(answers []answer) (batch *kvpb.Responses, charge, held int64) {
	batch = &kvpb.Responses{Tags: make([]uint64, 0, len(answers)), Responses: make([]*kvpb.Response, 0, len(answers))}
	size := 0
	for i, a := range answers {
		if size += proto.Size(a.resp); size > maxBatchSize && i > 0 {
			break
		}
		batch.Tags = append(batch.Tags, a.tag)
		batch.Responses = append(batch.Responses, a.resp)
		charge, held = charge+a.charge, held+a.size
	}
	return batch, charge, held
}

// chargeOf returns the bytes that are set aside for req and its response.
func (s *callStream) chargeOf(req *kvpb.Request) int64 {
	result := int64(backend.LargestResult(req))
	if backend.IsQuery(req) {
		result = min(result, resultMargin*s.recentResult.Load())
	}
	return int64(callCharge+proto.Size(req)) + result
}
