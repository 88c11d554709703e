package rangefollow

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Source opens follow streams. The Client of package store/client is one.
type Source interface {
	// Exchange runs one stream from one member. It passes batches to receive,
	// on the caller's goroutine, until receive fails, the stream does, or ctx
	// ends. Meanwhile it takes from acks.
	//
	// A stream that ends with [kv.ErrUnavailable], whether from the member, from
	// receive or as the cause of ctx, is tried again, and the Source should then
	// pick another member. Any other error is final.
	Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error
}

// Sink takes what a [Follower] has admitted.
type Sink interface {
	// Apply takes the events that arrived together, in order. It may be as slow
	// as it likes: the stream waits. An error ends [Follower.Run].
	Apply(events []Event) error
}

// SinkFunc makes a [Sink] of a function.
type SinkFunc func(events []Event) error

// Apply calls f.
func (f SinkFunc) Apply(events []Event) error { return f(events) }

// Options says where a follower starts and what it is sent. With the zero
// Options it gets an image of its span, and then every change.
type Options struct {
	// MoreSpans are followed on the same stream, in key order after the first span
	// and not overlapping. "The span" then means all of them together: they share
	// a cursor, and a transaction across them arrives whole.
	MoreSpans []kv.Span
	// From is where to resume: an [Event.Cursor] that was saved, or [Since].
	From Cursor
	// Positions are the gates that go with From. A range without one starts
	// [AtOrigin].
	Positions []RangeStreamPosition
	// FromNow starts at the present, without an image, if From is zero. The
	// first event is then a mark.
	FromNow bool
	// Previous fills in [kv.Change.Previous], with values up to
	// [kv.MaxPreviousSize] for one transaction.
	Previous bool

	// Staged promises that the consumer holds partial events back until their
	// mark, and drops them at a [KindAbort]. A stream that breaks among them then
	// resumes from before the reset. Without it the consumer is taken to have
	// forgotten keys already, which no tail would bring back, so it is sent a
	// new reset of its whole span.
	Staged bool
	// StopOnNewTimeline ends following with [kv.ErrWrongStore] once the store
	// has been restored or recovered. The default is to take an image of it.
	StopOnNewTimeline bool

	// Silence is how long a member may send nothing before it is left for
	// another. A healthy one sends a mark each second. Zero means 5 seconds.
	Silence time.Duration
	// Name labels the follower in status reports.
	Name string
	// Logger hears of refusals and broken streams. Nil logs nothing.
	Logger hclog.Logger
}

// Stats counts what a follower has been sent since it was made.
type Stats struct {
	// Records counts those that passed the gate, and Images the resets.
	Records, Images uint64
	// Bytes is the encoded size of everything that was received.
	Bytes uint64
	// Refusals counts the streams that were ended because they came from a
	// deposed owner or an older timeline, went back, or broke the protocol.
	// LastRefusal describes the latest.
	Refusals    uint64
	LastRefusal string
	// Member names the one that serves the stream. It is empty between streams.
	Member string
}
