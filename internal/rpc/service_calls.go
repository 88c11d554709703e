package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// streamBudget bounds the memory of one Calls stream. From its arrival until
	// its response is sent, a request is charged the most that both can take.
	// When the budget is spent the stream is not read, which stops the sender.
	// It has room for about 8,000 small writes, or 127 reads of one key.
	streamBudget = 256 << 20
	// callCharge covers a call's bookkeeping, and a response that holds an
	// error, a range or a session.
	callCharge = 32 << 10
)

// callStream is the server's end of one Calls stream.
type callStream struct {
	stream  kvpb.Store_CallsServer
	backend backend.Backend
	budget  *semaphore.Weighted
	wake    chan struct{} // signalled when answers stops being empty

	mu      sync.Mutex
	answers []answer
}

type answer struct {
	tag    uint64
	charge int64
	resp   *kvpb.Response
}

func serveCalls(stream kvpb.Store_CallsServer, b backend.Backend) error {
	s := &callStream{stream: stream, backend: b, budget: semaphore.NewWeighted(streamBudget), wake: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(stream.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		defer cancel()
		s.send(ctx)
	})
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
			tag, charge := tags[i], chargeOf(req)
			if err := s.budget.Acquire(ctx, charge); err != nil {
				return err
			}
			s.backend.Call(req, func(resp *kvpb.Response) { s.gather(answer{tag, charge, resp}) })
		}
	}
}

func (s *callStream) gather(a answer) {
	s.mu.Lock()
	s.answers = append(s.answers, a)
	first := len(s.answers) == 1
	s.mu.Unlock()
	if first {
		signal(s.wake)
	}
}

// send sends whatever gathered while it last sent. A failed Send ends the
// stream, and so reaches receive too.
func (s *callStream) send(ctx context.Context) {
	var taken []answer
	for {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return
		}
		s.mu.Lock()
		taken, s.answers = s.answers, taken[:0]
		s.mu.Unlock()
		for rest := taken; len(rest) > 0; {
			batch, charge := cutResponses(rest)
			if s.stream.Send(batch) != nil {
				return
			}
			clear(rest[:len(batch.Tags)])
			rest = rest[len(batch.Tags):]
			s.budget.Release(charge)
		}
	}
}

// cutResponses returns the first batch of answers, and what it was charged.
func cutResponses(answers []answer) (batch *kvpb.Responses, charge int64) {
	batch = &kvpb.Responses{Tags: make([]uint64, 0, len(answers)), Responses: make([]*kvpb.Response, 0, len(answers))}
	size := 0
	for i, a := range answers {
		if size += proto.Size(a.resp); size > maxBatchSize && i > 0 {
			break
		}
		batch.Tags = append(batch.Tags, a.tag)
		batch.Responses = append(batch.Responses, a.resp)
		charge += a.charge
	}
	return batch, charge
}

// chargeOf returns the most bytes that req and its response can take.
func chargeOf(req *kvpb.Request) int64 {
	return int64(callCharge + proto.Size(req) + backend.LargestResult(req))
}

// signal wakes the goroutine that waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
