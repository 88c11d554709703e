package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

// Follow yields what happens to span: each transaction once, whole and in LSN
// order, with marks in between. Where history is gone it yields a reset and
// images instead. The stream waits for the loop's body, however slow.
//
// Follow moves from member to member by itself, and waits out any outage. It
// ends, with an error, only when ctx does or for a reason that
// [rangefollow.Follower.Run] names. To go on later, pass the Cursor of the last
// event as opts.From.
func (c *Client) Follow(ctx context.Context, span kv.Span, opts rangefollow.Options) iter.Seq2[rangefollow.Event, error] {
	if opts.Logger == nil {
		opts.Logger = c.members.log
	}
	var source rangefollow.Source = c
	if reserved.Allowed(ctx) {
		source = reserved.Source(c)
	}
	return func(yield func(rangefollow.Event, error) bool) {
		follower, err := rangefollow.NewFollower(source, span, opts)
		if err == nil {
			err = follower.Run(ctx, rangefollow.SinkFunc(func(events []rangefollow.Event) error {
				for _, event := range events {
					if !yield(event, nil) {
						return errLeftLoop
					}
				}
				return nil
			}))
		}
		if !errors.Is(err, errLeftLoop) {
			yield(rangefollow.Event{}, err)
		}
	}
}

var errLeftLoop = errors.New("the caller left its loop")

// Exchange runs one follow stream on one member, and makes the Client a
// [rangefollow.Source]. Programs use [Client.Follow] or a replica instead.
//
// A member of another store than the client's is passed over, unless every
// endpoint is one.
func (c *Client) Exchange(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	var foreign []backend.Backend
	for {
		var (
			asked   backend.Backend
			greeted bool
		)
		// A follower ends ctx to leave a silent member, which must then be blamed.
		// Handed that ctx, stream would take it for a caller that lost interest.
		err := c.stream(context.WithoutCancel(ctx), func(open context.Context, b backend.Backend) error {
			asked = b
			return exchange(ctx, open, b, req, acks, func(batch *kvpb.FollowBatch) error {
				greeted = true
				return receive(batch)
			})
		})
		// A member that greets is of the client's store, so then it is the
		// follower's cursor that is foreign, and no other member will take it.
		if greeted || !isForeign(err) {
			return err
		}
		if slices.Contains(foreign, asked) {
			// Other calls have moved the client past a member that was not tried.
			return fmt.Errorf("%w: %s", kv.ErrUnavailable, err.Error())
		}
		if foreign = append(foreign, asked); len(foreign) == len(c.members.all) {
			return err
		}
	}
}

// exchange follows b until ctx or open ends.
func exchange(
	ctx, open context.Context, b backend.Backend,
	req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error,
) error {
	streamCtx, cancel := within(ctx, open)
	defer cancel()
	err := b.Follow(streamCtx, req, acks, receive)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, kv.ErrDamaged), errors.Is(err, kv.ErrOverloaded), errors.Is(err, kv.ErrOutcomeUnknown):
		// Each member serves followers from its own copy, so another may do better.
		return fmt.Errorf("%w: %s", kv.ErrUnavailable, err.Error())
	}
	return err
}
