package rpc

import (
	"context"
	"fmt"
	"runtime"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// A pipe with this many calls unanswered, or bytes unsent, refuses all but
// urgent requests as overloaded.
const (
	maxCalls      = 16 << 10
	maxQueuedSize = 64 << 20
)

// pipe merges concurrent calls on to one Calls stream at a time.
type pipe struct {
	conn   *Conn
	filled wake.Signal // signalled when queue stops being empty

	// refusing is held while calls that have left queue unsent are told so.
	refusing sync.Mutex

	mu sync.Mutex
	// A call is in queue until it may have left the process, and then in sent
	// until it is answered. Whoever takes it out of either calls its done.
	queue      []queuedCall
	queuedSize int
	sent       map[uint64]func(*kvpb.Response)
	lastTag    uint64
	starved    int // the watchdog's ticks since a call was last answered
	closed     bool
}

// queuedCall is zero once it was withdrawn.
type queuedCall struct {
	req  *kvpb.Request
	done func(*kvpb.Response)
	size int
}

func newPipe(c *Conn) *pipe {
	return &pipe{conn: c, filled: wake.New(), sent: make(map[uint64]func(*kvpb.Response))}
}

func (p *pipe) enqueue(req *kvpb.Request, done func(*kvpb.Response)) error {
	size := proto.Size(req)
	if size > kv.MaxRequestSize {
		return backend.Exceeded("request size", kv.MaxRequestSize) // it could break the stream for all
	}
	if p.conn.watchdog.frozen.Load() {
		return p.conn.unavailable(notAnswering)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	full := len(p.queue)+len(p.sent) >= maxCalls || p.queuedSize+size > maxQueuedSize
	switch {
	case p.closed:
		return p.conn.unavailable("the connection is closed")
	case full && !backend.IsUrgent(req):
		return fmt.Errorf("%w: too many calls wait for %s", kv.ErrOverloaded, p.conn.target)
	}
	p.queue = append(p.queue, queuedCall{req, done, size})
	p.queuedSize += size
	if len(p.queue) == 1 {
		p.filled.Raise()
	}
	return nil
}

// withdraw returns false only for a request that was sent, or has its answer.
func (p *pipe) withdraw(req *kvpb.Request) bool {
	p.refusing.Lock()
	defer p.refusing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range p.queue {
		if p.queue[i].req == req {
			p.queuedSize -= p.queue[i].size
			p.queue[i] = queuedCall{}
			return true
		}
	}
	return false
}

// tick returns for how many ticks calls have waited with none answered.
func (p *pipe) tick() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue)+len(p.sent) == 0 {
		p.starved = 0
	} else {
		p.starved++
	}
	return p.starved
}

// run opens a stream whenever there is a call and no stream, until ctx ends.
func (p *pipe) run(ctx context.Context) {
	for p.await(ctx) {
		if err := p.serve(ctx); err != nil {
			p.refuseQueued(err)
		}
	}
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.refuseQueued(p.conn.unavailable("the connection is closed"))
}

// await waits for a queued call, and returns false if ctx ends first.
func (p *pipe) await(ctx context.Context) bool {
	for ctx.Err() == nil {
		p.mu.Lock()
		queued := len(p.queue)
		p.mu.Unlock()
		if queued > 0 {
			return true
		}
		select {
		case <-p.filled:
		case <-ctx.Done():
		}
	}
	return false
}

// serve runs one stream until it breaks. It fails only if it sent nothing.
func (p *pipe) serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := p.open(ctx)
	if err != nil {
		return err
	}
	var sender sync.WaitGroup
	sender.Go(func() { p.send(ctx, stream) })
	err = p.receive(stream)
	cancel()
	sender.Wait()
	p.abandonSent(fmt.Errorf("%w: %s: %s", kv.ErrOutcomeUnknown, p.conn.target, p.conn.reason(err)))
	return nil
}

// open waits for the member's header, so that no request is sent to another
// store, or left in doubt by a member that was frozen from the start.
func (p *pipe) open(ctx context.Context) (kvpb.Store_CallsClient, error) {
	stream, err := p.conn.store.Calls(p.conn.pin.announce(ctx))
	if err != nil {
		return nil, p.conn.failure(err)
	}
	header, err := stream.Header()
	if err != nil {
		return nil, p.conn.failure(err)
	}
	if len(header.Get(storeKey)) == 0 {
		// The stream was refused, and its status says why.
		_, err := stream.Recv()
		return nil, p.conn.failure(err)
	}
	return stream, p.conn.pin.meet(header)
}

// send sends whatever queued while it last sent. A failed Send ends the
// stream, and so reaches receive too.
func (p *pipe) send(ctx context.Context, stream kvpb.Store_CallsClient) {
	for p.await(ctx) {
		// The scheduler runs a goroutine that was just woken ahead of all others,
		// which would make every batch one call long. Yielding lets the callers
		// that are ready to run join in, and costs a lone caller nothing.
		runtime.Gosched()
		if stream.Send(p.cut()) != nil {
			return
		}
	}
}

// cut moves the first batch from queue to sent.
func (p *pipe) cut() *kvpb.Requests {
	p.mu.Lock()
	defer p.mu.Unlock()
	batch := &kvpb.Requests{Tags: make([]uint64, 0, len(p.queue)), Requests: make([]*kvpb.Request, 0, len(p.queue))}
	taken, size := 0, 0
	for _, call := range p.queue {
		if size > 0 && size+call.size > maxBatchSize {
			break
		}
		taken++
		size += call.size
		if call.done != nil {
			p.lastTag++
			p.sent[p.lastTag] = call.done
			batch.Tags = append(batch.Tags, p.lastTag)
			batch.Requests = append(batch.Requests, call.req)
		}
	}
	left := copy(p.queue, p.queue[taken:])
	clear(p.queue[left:])
	p.queue = p.queue[:left]
	p.queuedSize -= size
	return batch
}

func (p *pipe) receive(stream kvpb.Store_CallsClient) error {
	var dones []func(*kvpb.Response)
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		tags, responses := batch.GetTags(), batch.GetResponses()
		if len(tags) != len(responses) {
			return fmt.Errorf("a batch has %d tags for %d responses", len(tags), len(responses))
		}
		p.conn.watchdog.hear()

		p.mu.Lock()
		p.starved = 0
		for _, tag := range tags {
			dones = append(dones, p.sent[tag])
			delete(p.sent, tag)
		}
		p.mu.Unlock()

		for i, resp := range responses {
			if resp.GetError().GetCode() == kvpb.Error_CODE_CLOSED {
				resp = backend.Failure(p.conn.unavailable("the member is shutting down"))
			}
			if done := dones[i]; done != nil {
				done(resp)
			}
		}
		clear(dones)
		dones = dones[:0]
	}
}

func (p *pipe) refuseQueued(err error) {
	p.refusing.Lock()
	defer p.refusing.Unlock()
	p.mu.Lock()
	queue := p.queue
	p.queue, p.queuedSize, p.starved = nil, 0, 0
	p.mu.Unlock()
	for _, call := range queue {
		if call.done != nil {
			call.done(backend.Failure(err))
		}
	}
}

func (p *pipe) abandonSent(err error) {
	p.mu.Lock()
	sent := p.sent
	p.sent, p.starved = make(map[uint64]func(*kvpb.Response)), 0
	p.mu.Unlock()
	for _, done := range sent {
		done(backend.Failure(err))
	}
}
