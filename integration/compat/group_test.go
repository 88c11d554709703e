package compat

import (
	"context"
	"errors"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

const groupRanges = 2

// serveGroup runs the fixture's instance until it has added a word to one key in
// each of its ranges. It returns what those keys held before.
func (f *fixture) serveGroup(c *client.Client, word string) (before []string) {
	read := make(chan string, groupRanges)
	opts := owner.Options{Group: "accounts", Span: kv.Prefix("accounts/"), Ranges: groupRanges, SplitSize: 1 << 30, Name: "one", Dir: f.path(instanceDir)}
	instance := must(owner.Join(f.ctx, c, opts, func(ctx context.Context, r *owner.Range) error {
		item, err := r.Get(ctx, r.Span().Start)
		if err != nil && !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		if _, err = r.Put(ctx, r.Span().Start, append(item.Value, word...)); err != nil {
			return err
		}
		read <- string(item.Value)
		return nil
	}))(f.t)
	defer func() { check(f.t, instance.Close()) }()
	f.await("the group's ranges", func() bool { return len(read) == groupRanges })
	for range groupRanges {
		before = append(before, <-read)
	}
	return before
}

func (f *fixture) verifyGroup(c *client.Client) {
	copies := must(replica.OpenSet(c, replica.SetOptions{Dir: f.path(instanceDir)}))(f.t)
	same(f, "what the instance has kept", []kv.Span{kv.Prefix("accounts/")}, copies.Kept())
	check(f.t, copies.Close())
	same(f, "what the instance reads", []string{"first", "first"}, f.serveGroup(c, "second"))
}
