package state

import (
	"context"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

// requestTTL is how long a request outlives an operator that crashed.
const requestTTL = 10 * time.Second

// Load reads a group's whole state once, or fails with [kv.ErrNotFound].
func Load(ctx context.Context, c *client.Client, k Keys) (*State, error) {
	if err := reserved.CheckName(string(k)); err != nil {
		return nil, err
	}
	s, all := newState(), k.All()
	for item, err := range c.Scan(reserved.Allow(ctx), all) {
		if err == nil {
			err = s.apply(string(item.Key[len(all.Start):]), kv.Change{Item: item}, new(Changes))
		}
		if err != nil {
			return nil, err
		}
		s.LSN = max(s.LSN, item.ModLSN)
	}
	if s.Definition == nil {
		return nil, noGroup(k)
	}
	return s, nil
}

// Ask makes a request and waits until the ranges that it concerns are served as
// it says. A refusal is [kv.ErrInvalid]. If ctx ends first the request is
// withdrawn, and the error is [kv.ErrOutcomeUnknown].
func Ask(ctx context.Context, c *client.Client, k Keys, r Request) error {
	if _, err := Lookup(ctx, c, k); err != nil {
		return err
	}
	session, err := c.NewSession(ctx, string(r.Verb)+" request", requestTTL)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }() // or else it expires
	ctx, cancel := context.WithCancel(reserved.Allow(ctx))
	defer cancel()
	defer context.AfterFunc(session.Context(), cancel)()

	members := k.Members()
	result, err := c.Txn(ctx, kv.Txn{
		If:   []kv.Compare{{Span: &members, Field: kv.FieldModLSN, Relation: kv.Greater}},
		Then: []kv.Op{k.PutRequest(session.ID(), r)},
	})
	if err != nil {
		return err
	} else if !result.Succeeded {
		return fmt.Errorf("%w: group %q has no instance to carry the request out", kv.ErrUnavailable, k)
	}
	answer, err := awaitAnswer(ctx, c, k.answer(session.ID()))
	if err != nil {
		return fmt.Errorf("%w: group %q has not finished the %s: %s", kv.ErrOutcomeUnknown, k, r.Verb, err.Error())
	} else if answer.Refusal != "" {
		return fmt.Errorf("%w: %s", kv.ErrInvalid, answer.Refusal)
	}
	return nil
}

func awaitAnswer(ctx context.Context, c *client.Client, key []byte) (answer Answer, err error) {
	for event, err := range c.Follow(ctx, kv.Only(key), rangefollow.Options{}) {
		for _, item := range event.Items {
			err = decode(item, &answer)
		}
		for _, change := range event.Changes() {
			if !change.Deleted {
				err = decode(change.Item, &answer)
			}
		}
		if err != nil || answer.Done {
			return answer, err
		}
	}
	return answer, ctx.Err()
}
