package rangefollow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// ticksOfSilence is how many ticks make up [Options.Silence]. Silence is counted
// in ticks rather than read off a clock, so that a process that was paused does
// not blame its member. Progress is acknowledged at most once a tick.
const ticksOfSilence = 20

// tokenInterval is the age at which a token is replaced at the next tick, even if
// there is no progress to acknowledge. [Event.CurrentAt] is early by that much.
const tokenInterval = 400 * time.Millisecond

// errSuperseded ends a healthy stream that is too old for a caller of
// [Follower.WaitCurrent].
var errSuperseded = errors.New("a newer stream is needed")

// stream is one exchange with one member.
type stream struct {
	follower *Follower
	sink     Sink
	reader   reader
	number   uint64
	sinkErr  error

	// The escort reads these. receiving is set while a batch is worked on, and
	// heard after each.
	receiving, heard atomic.Bool
}

// run returns why the stream ended, and leaves the ledger ready for the next.
func (s *stream) run(ctx context.Context) error {
	f := s.follower
	f.update(func() { f.opened++; s.number = f.opened })
	defer f.update(func() { f.stats.Member = "" })

	err := s.exchange(ctx)
	if s.sinkErr == nil {
		s.deliver(s.reader.abandon())
	}
	return err
}

func (s *stream) exchange(ctx context.Context) error {
	var escort sync.WaitGroup
	defer escort.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	acks := make(chan *kvpb.FollowAck)
	escort.Go(func() { cancel(s.escort(ctx, acks)) })

	var refused error
	err := s.follower.source.Exchange(ctx, s.reader.ledger.request(), acks, func(batch *kvpb.FollowBatch) error {
		if refused == nil {
			refused = s.receive(batch)
		}
		return refused
	})
	return cmp.Or(refused, context.Cause(ctx), err, fmt.Errorf("%w: the member ended the stream", kv.ErrUnavailable))
}

// receive hands the Sink what a batch completes, up to any event that is refused.
func (s *stream) receive(batch *kvpb.FollowBatch) error {
	s.receiving.Store(true)
	defer s.receiving.Store(false)
	defer s.heard.Store(true)

	events, err := s.reader.read(batch)
	s.count(batch, events)
	s.deliver(events)
	return cmp.Or(s.sinkErr, err)
}

func (s *stream) count(batch *kvpb.FollowBatch, events []Event) {
	size := uint64(proto.Size(batch))
	f := s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stats.Member = s.reader.member
	f.stats.Bytes += size
	for i := range events {
		f.stats.Records += uint64(len(events[i].Records))
		if events[i].Kind == KindReset {
			f.stats.Images++
		}
	}
}

func (s *stream) deliver(events []Event) {
	if len(events) == 0 {
		return
	}
	if s.sinkErr = s.sink.Apply(events); s.sinkErr != nil {
		return
	}
	f := s.follower
	f.update(func() {
		if events[0].Kind != KindAbort {
			f.trouble = nil
		}
		f.applied = f.ledger.resume().LSN
		if s.reader.current {
			f.confirmed = s.number
		}
	})
}

// escort runs beside the stream until ctx ends or it finds a reason to end the
// stream. It also sends the acknowledgements, so that they never hold up the
// loop: one that the member is slow to take is replaced by the next.
func (s *stream) escort(ctx context.Context, acks chan<- *kvpb.FollowAck) error {
	f := s.follower
	ticker := time.NewTicker(f.opts.Silence / ticksOfSilence)
	defer ticker.Stop()
	var (
		silent     int
		sent, next *kvpb.FollowAck
		due        chan<- *kvpb.FollowAck // acks while next is to be sent, else nil
	)
	for {
		ticked := false
		select {
		case <-ctx.Done():
			return nil
		case due <- next:
			sent, due = next, nil
			continue
		case <-f.nudge:
		case <-ticker.C:
			ticked = true
			if silent++; s.receiving.Load() || s.heard.Swap(false) {
				silent = 0
			}
		}
		if silent >= ticksOfSilence {
			return fmt.Errorf("%w: the member has been silent for %v", kv.ErrUnavailable, f.opts.Silence)
		}
		if s.superseded() {
			return errSuperseded
		}
		next = s.ack()
		moved := ticked && next.GetAppliedLsn() != sent.GetAppliedLsn()
		asks := next.GetWantedLsn() != 0 && next.GetWantedLsn() != sent.GetWantedLsn()
		aged := ticked && next.GetToken()-sent.GetToken() >= uint64(tokenInterval.Microseconds())
		if moved || asks || aged {
			due = acks
		}
	}
}

// superseded lets a stream bring its own current mark first, so that a run of
// callers cannot keep each other from ever getting one.
func (s *stream) superseded() bool {
	f := s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.confirmed == s.number && f.needed > s.number
}

// ack asks for the lowest LSN that somebody waits for. A higher one may be far
// in the future, and gets its turn afterwards.
func (s *stream) ack() *kvpb.FollowAck {
	f := s.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	ack := &kvpb.FollowAck{AppliedLsn: f.applied, Token: uint64(time.Since(s.reader.began).Microseconds())}
	s.reader.issued.Store(ack.GetToken())
	for lsn := range f.wanted {
		if lsn > f.applied && (ack.GetWantedLsn() == 0 || lsn < ack.GetWantedLsn()) {
			ack.WantedLsn = lsn
		}
	}
	return ack
}
