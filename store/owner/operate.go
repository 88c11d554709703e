package owner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/claim"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// removalTTL is how long a [Remove] that crashed keeps a planner from starting.
const removalTTL = 5 * time.Second

// Split has a group cut a range at key, or just before the id whose keys that
// lies among. It returns once both halves are served.
//
// Like [Merge] and [Move], it fails with [kv.ErrNotFound] if there is no such
// group, with [kv.ErrUnavailable] if that has no instance, and with
// [kv.ErrInvalid] and the reason if it refuses. If ctx ends once the group has
// been asked, the error is [kv.ErrOutcomeUnknown]: what was begun goes on.
func Split(ctx context.Context, c *client.Client, group string, key []byte) error {
	return state.Ask(ctx, c, state.Keys(group), state.Request{Verb: state.Split, Key: key})
}

// Merge has a group join the two ranges that meet at key. It returns once the
// result is served, and fails as [Split] does.
func Merge(ctx context.Context, c *client.Client, group string, key []byte) error {
	return state.Ask(ctx, c, state.Keys(group), state.Request{Verb: state.Merge, Key: key})
}

// Move has a group give the range that holds key to the named instance, which is
// warmed first. Another range may move the other way, to keep the counts within
// one. It returns once the instance serves the range, and fails as [Split] does.
func Move(ctx context.Context, c *client.Client, group string, key []byte, instance string) error {
	return state.Ask(ctx, c, state.Keys(group), state.Request{Verb: state.Move, Key: key, To: instance})
}

// Remove forgets a group, lifts the guard from its span and frees that for other
// groups. The data and the boundaries of its ranges stay. It fails with
// [kv.ErrInvalid] while an instance is live, as a crashed one is until its TTL
// has passed. After any other error, call it again.
func Remove(ctx context.Context, c *client.Client, group string) error {
	ctx, keys := reserved.Allow(ctx), state.Keys(group)
	if _, err := abandoned(ctx, c, keys); err != nil {
		return err
	}
	session, err := c.NewSession(ctx, "remove request", removalTTL)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }() // or else it expires

	// While this holds the plan, an instance that joins is given no range.
	plan, planErr := session.TryAcquire(ctx, keys.Plan())
	span, err := abandoned(ctx, c, keys)
	if err != nil || planErr != nil {
		return errors.Join(err, planErr)
	}
	// The guard goes before the claim, or it could be another group's by then.
	if err := c.Unguard(ctx, span); err != nil {
		return err
	}
	members := keys.Members()
	result, err := plan.Txn(ctx, kv.Txn{
		If:   []kv.Compare{{Span: &members, Field: kv.FieldModLSN, Relation: kv.Equal}},
		Then: []kv.Op{kv.DeleteSpan(keys.All()), claim.Drop(group, span)},
	})
	if err != nil || result.Succeeded {
		return err
	}
	return errors.Join(fmt.Errorf("%w: an instance has just joined group %q", kv.ErrInvalid, group), c.Guard(ctx, span))
}

// abandoned returns the span of a group, unless that has a live instance.
func abandoned(ctx context.Context, c *client.Client, keys state.Keys) (kv.Span, error) {
	s, err := state.Load(ctx, c, keys)
	if err != nil {
		return kv.Span{}, err
	}
	if members := membersOf(s); len(members) > 0 {
		return kv.Span{}, fmt.Errorf("%w: group %q still has the live instance %q, of %d in all", kv.ErrInvalid, keys, members[0].Name, len(members))
	}
	return s.Definition.Span, nil
}
