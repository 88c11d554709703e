package main

import (
	"context"

	"github.com/rangestore/rangestore/store/client"
)

type memberCmd struct {
	Remove memberRemoveCmd `cmd:"" help:"Take a member out of the cluster for good. If it is running, it stops."`
}

type memberRemoveCmd struct {
	Member string `arg:"" name:"name-or-id" help:"The member's name or id, as status shows them."`
}

// Run returns once the cluster's configuration no longer has the member.
func (cmd *memberRemoveCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		id, err := c.RemoveMember(ctx, cmd.Member)
		if err != nil {
			return err
		}
		return a.report(struct {
			ID string `json:"id"`
		}{id}, "removed member %s", shown(id))
	})
}
