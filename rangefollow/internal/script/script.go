// Package script lets a test play the members of a store by hand, and so send a
// follower what no healthy member would.
package script

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Patience is how long a test waits for what should happen at once.
const Patience = 30 * time.Second

// Source hands each stream that a follower opens to the test.
type Source struct {
	t       testing.TB
	streams chan *Stream
}

// NewSource returns a source whose streams wait for [Source.Accept].
func NewSource(t testing.TB) *Source {
	return &Source{t: t, streams: make(chan *Stream)}
}

// Stream is the member's end of one exchange.
type Stream struct {
	Request *kvpb.FollowRequest
	Acks    <-chan *kvpb.FollowAck
	// Ended is closed once the exchange has returned.
	Ended chan struct{}

	batches chan *kvpb.FollowBatch
	results chan error
	failure chan error
}

// Exchange implements rangefollow.Source.
func (s *Source) Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	stream := &Stream{
		Request: req, Acks: acks, Ended: make(chan struct{}),
		batches: make(chan *kvpb.FollowBatch), results: make(chan error, 1), failure: make(chan error, 1),
	}
	defer close(stream.Ended)
	for offer := s.streams; ; offer = nil {
		select {
		case offer <- stream:
		case batch := <-stream.batches:
			err := receive(batch)
			stream.results <- err
			if err != nil {
				return err
			}
		case err := <-stream.failure:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Accept waits for the follower's next stream.
func (s *Source) Accept() *Stream {
	s.t.Helper()
	return Await(s.t, s.streams)
}

// Await receives from c, and fails the test if that takes too long.
func Await[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(Patience):
		t.Fatalf("nothing happened for %v", Patience)
	}
	return value
}

// Send passes one batch, and returns the follower's verdict once it has dealt
// with it.
func (s *Stream) Send(events ...*kvpb.FollowEvent) error {
	select {
	case s.batches <- &kvpb.FollowBatch{Events: events}:
		return <-s.results
	case <-s.Ended:
		return fmt.Errorf("the stream is %w", kv.ErrClosed)
	}
}

// Fail ends the stream with err.
func (s *Stream) Fail(err error) { s.failure <- err }

// Hello greets as a member of the store "s".
func Hello(timeline uint64) *kvpb.FollowEvent {
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Hello{Hello: &kvpb.Hello{StoreId: "s", Timeline: timeline, Member: "m"}}}
}

// At returns a position: range id, LSN, term, epoch.
func At(id, lsn, term, epoch uint64) *kvpb.RangeStreamPosition {
	return &kvpb.RangeStreamPosition{RangeId: id, AppliedLsn: lsn, AcceptedTerm: term, AcceptedEpoch: epoch}
}

// Reset announces an image of span.
func Reset(lsn uint64, span kv.Span, ranges ...*kvpb.RangeStreamPosition) *kvpb.FollowEvent {
	reset := &kvpb.Reset{Lsn: lsn, Spans: []*kvpb.Span{convert.SpanPB(span)}}
	for _, position := range ranges {
		reset.Ranges = append(reset.Ranges, &kvpb.Range{Position: position})
	}
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Restart{Restart: reset}}
}

// Image holds items, each written as "key=value".
func Image(items ...string) *kvpb.FollowEvent {
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Image{Image: &kvpb.Image{Items: convert.Each(items, item)}}}
}

// Record holds changes, each written as "key=value", or as "key" to delete it.
func Record(at *kvpb.RangeStreamPosition, changes ...string) *kvpb.FollowEvent {
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Record{Record: &kvpb.Record{
		RangeId: at.GetRangeId(), Lsn: at.GetAppliedLsn(), Term: at.GetAcceptedTerm(), OwnershipEpoch: at.GetAcceptedEpoch(),
		Changes: convert.Each(changes, func(text string) *kvpb.Change {
			return &kvpb.Change{Item: item(text), Deleted: !strings.Contains(text, "=")}
		}),
	}}}
}

// Fragment is a [Record] that the next one goes on with.
func Fragment(at *kvpb.RangeStreamPosition, changes ...string) *kvpb.FollowEvent {
	event := Record(at, changes...)
	event.GetRecord().More = true
	return event
}

// Mark returns a mark that is not current.
func Mark(lsn uint64, positions ...*kvpb.RangeStreamPosition) *kvpb.FollowEvent {
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Mark{Mark: &kvpb.Mark{Lsn: lsn, Positions: positions}}}
}

// Current returns a mark that is.
func Current(lsn uint64) *kvpb.FollowEvent {
	return &kvpb.FollowEvent{Event: &kvpb.FollowEvent_Mark{Mark: &kvpb.Mark{Lsn: lsn, Current: true}}}
}

func item(text string) *kvpb.Item {
	key, value, _ := strings.Cut(text, "=")
	return &kvpb.Item{Key: []byte(key), Value: []byte(value)}
}
