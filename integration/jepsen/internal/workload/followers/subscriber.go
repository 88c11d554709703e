package followers

import (
	"context"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

// maxStint bounds how long a consumer that comes and goes follows at a time.
const maxStint = 3 * time.Second

// habits are how a subscriber differs from one that reads all along.
type habits struct {
	// dawdle is the time that it spends on each transaction.
	dawdle time.Duration
	// away, if set, bounds its absences. It comes back to any member.
	away   time.Duration
	staged bool
}

// subscriber consumes events, and keeps nothing between streams but the cursor.
type subscriber struct {
	witness
	habits
	cursor rangefollow.Cursor
}

func (f *followers) addSubscriber(name string, s span, h habits) {
	f.add(name, s, func(w witness) consumer { return &subscriber{witness: w, habits: h} })
}

func (s *subscriber) run(ctx context.Context) error {
	if s.away == 0 {
		return s.follow(ctx, s.Client, func(e rangefollow.Event) bool {
			return e.Kind != rangefollow.KindTxn || workload.Sleep(ctx, s.dawdle)
		})
	}
	for {
		stint, cancel := context.WithTimeout(ctx, s.upTo(maxStint))
		// An image is over in a moment, so chance alone would never leave in one.
		err := s.follow(stint, s.clients.Pinned[s.Rand.IntN(len(s.clients.Pinned))], func(e rangefollow.Event) bool {
			return !e.Partial || s.Rand.IntN(8) > 0
		})
		cancel()
		if err != nil || !workload.Sleep(ctx, s.upTo(1+s.upTo(s.away))) {
			return err
		}
	}
}

func (s *subscriber) catchUp(ctx context.Context, lsn uint64) error {
	return s.follow(ctx, s.Client, func(e rangefollow.Event) bool { return e.Cursor.LSN < lsn || e.Partial })
}

// follow records events until ctx ends or more says no.
func (s *subscriber) follow(ctx context.Context, c *client.Client, more func(rangefollow.Event) bool) error {
	if s.staged {
		// What was staged is lost with the stream.
		defer func() { s.Events = append(s.Events, event{Kind: rangefollow.KindAbort}) }()
	}
	for e, err := range c.Follow(ctx, s.span(s.Span), rangefollow.Options{From: s.cursor, Staged: s.staged, Name: s.Name}) {
		if err != nil {
			return unlessEnded(ctx, err)
		}
		s.Events, s.cursor = append(s.Events, s.condense(e)), e.Cursor
		if !more(e) {
			break
		}
	}
	return nil
}

func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (s *subscriber) condense(e rangefollow.Event) event {
	out := event{Kind: e.Kind, LSN: e.LSN}
	for _, change := range e.Changes() {
		out.Entries = append(out.Entries, s.entry(change.Item))
	}
	slices.SortFunc(out.Entries, byKey)
	for _, item := range e.Items {
		out.Entries = append(out.Entries, s.entry(item))
	}
	for _, reset := range e.Spans {
		out.Spans = append(out.Spans, span{s.name(reset.Start), s.name(reset.End)})
	}
	return out
}
