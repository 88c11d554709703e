package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

// instances GROUP NAME... joins a group under GROUP/, and waits
// until each instance serves one range. They stay until the script says "disband".
func instances(ts *testscript.TestScript, _ bool, args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	c, err := client.Dial(client.Options{Endpoints: []string{ts.Getenv("RANGESTORE_ENDPOINTS")}})
	ts.Check(err)
	ts.Defer(func() { ts.Check(c.Close()) })
	group, names := args[0], args[1:]
	for _, name := range names {
		opts := owner.Options{Group: group, Span: kv.Prefix(group + "/"), Ranges: len(names), Name: name, Address: name + ":80", TTL: time.Hour}
		instance, err := owner.Join(ctx, c, opts, func(context.Context, *owner.Range) error { return nil })
		ts.Check(err)
		joined := ts.Value(joinedKey{}).(*[]*owner.Instance)
		*joined = append(*joined, instance)
	}
	ts.Defer(func() { disband(ts, false, nil) })
	eventually(ts, func() error {
		d, err := owner.Describe(ctx, c, group)
		if slices.ContainsFunc(d.Members, func(m owner.Member) bool { return m.Serves != 1 }) {
			return fmt.Errorf("the group has not settled: %+v", d)
		}
		return err
	})
}

// joinedKey holds the instances that a script has started.
type joinedKey struct{}

// disband closes them.
func disband(ts *testscript.TestScript, _ bool, _ []string) {
	joined := ts.Value(joinedKey{}).(*[]*owner.Instance)
	for _, instance := range *joined {
		ts.Check(instance.Close())
	}
	*joined = nil
}
