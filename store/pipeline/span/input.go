package span

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

// InputOptions configures [NewInput].
type InputOptions struct {
	// Once ends the input at the LSN that is current when it is first started, or
	// at that of its image, if it needs one. Otherwise it never ends.
	Once bool

	_ [0]func() // not comparable, so that fields of any type can be added
}

// Input follows a span. Each item is one transaction, and its position is the LSN.
//
// At first, and wherever history no longer reaches back to its checkpoint, it gives
// a partial run: a reset, images in key order, the transactions of the ranges
// that were not reset, and a last item at the LSN of the images.
//
// Its watermark is the store's own clock, which stamps the records. So it moves
// while the span is idle, as long as the store has a write or a session.
type Input struct {
	client *client.Client
	once   bool
	env    pipeline.Env
	// end is the LSN that was current at the first Start.
	end uint64

	state inputState
	feed  *feed
	// events have been taken from the feed, and not yet polled.
	events []rangefollow.Event
	// last is the item that will end the partial run, if one is open.
	last      *pipeline.Item
	completed bool
}

// inputState is the checkpoint. Items of a partial run do not move it.
type inputState struct {
	header
	Timeline  uint64    `json:"timeline"`
	LSN       uint64    `json:"lsn"`
	Watermark time.Time `json:"watermark,omitzero"`
}

var (
	_ pipeline.WatermarkedInput = (*Input)(nil)
	_ pipeline.SpanReader       = (*Input)(nil)
)

// NewInput returns an input that follows span in c's store. It never closes c.
func NewInput(c *client.Client, span kv.Span, opts InputOptions) (*Input, error) {
	if err := checkSpan(c, span); err != nil {
		return nil, err
	}
	return &Input{client: c, once: opts.Once, state: inputState{header: newHeader("span input", span.Clip())}}, nil
}

// Start implements [pipeline.Plugin].
func (in *Input) Start(ctx context.Context, env pipeline.Env) error {
	now, err := present(ctx, in.client, in.state.span())
	if err != nil {
		return err
	}
	if in.end == 0 {
		in.end = now.LSN
	}
	in.env, in.state.StoreID = env, now.StoreID
	return nil
}

// Stop implements [pipeline.Plugin].
func (in *Input) Stop(context.Context) error {
	in.dropFeed()
	return nil
}

func (in *Input) dropFeed() {
	if in.feed != nil {
		in.feed.close()
	}
	in.feed, in.events = nil, nil
}

// Recover implements [pipeline.Checkpointed].
func (in *Input) Recover(_ context.Context, _ uint64, checkpoint []byte) error {
	in.dropFeed()
	in.state, in.last, in.completed = inputState{header: in.state.header}, nil, false
	if checkpoint != nil {
		if err := decode(in.state.header, checkpoint, &in.state); err != nil {
			return err
		}
	}
	span, from := in.Reading()
	// Staged, because outputs drop a broken run when they recover.
	follower, err := rangefollow.NewFollower(in.client, span, rangefollow.Options{
		From: from, Staged: true, Name: in.env.Pipeline, Logger: in.env.Logger,
	})
	if err != nil {
		return classify(err)
	}
	in.feed = startFeed(follower)
	return nil
}

// Poll implements [pipeline.Input].
func (in *Input) Poll(ctx context.Context, timeout time.Duration) (pipeline.Item, bool, error) {
	var expired <-chan time.Time
	for !in.completed {
		if len(in.events) > 0 {
			event := &in.events[0]
			in.events = in.events[1:]
			if item, ok, err := in.take(event); ok || err != nil {
				return item, ok, err
			}
			continue
		}
		select {
		case p := <-in.feed.pages: // before a timeout that has already passed
			in.events = in.feed.open(p)
			continue
		default:
		}
		if expired == nil {
			expired = time.After(timeout)
		}
		select {
		case p := <-in.feed.pages:
			in.events = in.feed.open(p)
		case <-in.feed.done:
			return pipeline.Item{}, false, classify(fmt.Errorf("following %v: %w", in.state.span(), in.feed.err))
		case <-expired:
			return pipeline.Item{}, false, nil
		case <-ctx.Done():
			return pipeline.Item{}, false, ctx.Err()
		}
	}
	return pipeline.Item{}, false, nil
}

// take moves past an event, and returns its item if it has one.
func (in *Input) take(event *rangefollow.Event) (item pipeline.Item, ok bool, err error) {
	item = pipeline.Item{Position: event.LSN, Partial: event.Partial}
	reached := event.Clock
	switch event.Kind {
	case rangefollow.KindAbort:
		return pipeline.Item{}, false, fmt.Errorf("%w: the stream broke during an image of %v", kv.ErrUnavailable, in.state.span())
	case rangefollow.KindReset:
		item.Reset, ok = event.Spans, true
		in.last = &pipeline.Item{Position: event.LSN}
	case rangefollow.KindImage:
		item.Changes, ok = make([]pipeline.Change, len(event.Items)), true
		for i, it := range event.Items {
			item.Changes[i] = pipeline.Change{Key: it.Key, Value: it.Value, ModLSN: it.ModLSN}
		}
	case rangefollow.KindTxn:
		if in.once && !event.Partial && event.LSN > in.end {
			in.completed = true
			return pipeline.Item{}, false, nil
		}
		for _, c := range event.Changes() {
			item.Changes = append(item.Changes, pipeline.Change{Key: c.Key, Value: c.Value, Deleted: c.Deleted, ModLSN: event.LSN})
		}
		reached = event.Records[0].Time
		item.Time, ok = reached, len(item.Changes) > 0
		if event.Partial && event.LSN == in.last.Position {
			// Kept for the end, so that outputs commit it together with its position.
			in.last.Changes, in.last.Time, ok = item.Changes, item.Time, false
		}
	case rangefollow.KindMark:
		if in.last != nil {
			item, ok, in.last = *in.last, true, nil
		}
	}
	if !event.Partial {
		in.state.Timeline, in.state.LSN = event.Cursor.Timeline, event.Cursor.LSN
		if reached.After(in.state.Watermark) {
			in.state.Watermark = reached.UTC()
		}
		in.completed = in.once && in.state.LSN >= in.end
	}
	return item, ok, nil
}

// Watermark implements [pipeline.WatermarkedInput]. No record that is still to
// come has an earlier time.
func (in *Input) Watermark(context.Context) (time.Time, error) { return in.state.Watermark, nil }

// Reading implements [pipeline.SpanReader].
func (in *Input) Reading() (kv.Span, rangefollow.Cursor) {
	return in.state.span(), rangefollow.Cursor{StoreID: in.state.StoreID, Timeline: in.state.Timeline, LSN: in.state.LSN}
}

// Checkpoint implements [pipeline.Checkpointed].
func (in *Input) Checkpoint(context.Context) ([]byte, error) { return json.Marshal(in.state) }

// Checkpointed implements [pipeline.Checkpointed].
func (*Input) Checkpointed(context.Context, uint64) error { return nil }

// Synced implements [pipeline.BarrierSynchronization].
func (*Input) Synced(context.Context, uint64) (bool, error) { return true, nil }

// Completed implements [pipeline.BarrierSynchronization].
func (in *Input) Completed(context.Context) (bool, error) { return in.completed, nil }
