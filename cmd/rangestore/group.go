package main

import (
	"context"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

type groupCmd struct {
	List   groupListCmd   `cmd:"" help:"List the groups."`
	Show   groupShowCmd   `cmd:"" help:"Describe a group's instances and ranges."`
	Owner  groupOwnerCmd  `cmd:"" help:"Print the instance that serves a key."`
	Split  groupSplitCmd  `cmd:"" help:"Have a group cut a range at a key, or just before the id that the key belongs to."`
	Merge  groupMergeCmd  `cmd:"" help:"Have a group join the two ranges that meet at a key."`
	Move   groupMoveCmd   `cmd:"" help:"Have a group move the range of a key to an instance."`
	Remove groupRemoveCmd `cmd:"" help:"Forget a group that has no live instance. Its data stays, unguarded."`
}

type groupListCmd struct {
	Prefix string `arg:"" optional:"" help:"List only the groups whose names begin with this."`
}

// Run lists the groups in the order of their names.
func (cmd *groupListCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		groups, err := owner.Groups(ctx, c, cmd.Prefix)
		if err != nil {
			return err
		}
		if !a.JSON {
			return printTable(a.stdout, groupRows(groups...))
		}
		enc := jsonform.NewEncoder(a.stdout)
		for _, g := range groups {
			if err := enc.Encode(groupListForm{groupFormOf(g), len(g.Members), len(g.Placements), served(g)}); err != nil {
				return err
			}
		}
		return nil
	})
}

type groupShowCmd struct {
	Group string `arg:"" help:"The name that group list shows."`
}

// Run prints the group, its instances and its ranges.
func (cmd *groupShowCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		g, err := owner.Describe(ctx, c, cmd.Group)
		if err != nil {
			return err
		}
		if a.JSON {
			return jsonform.NewEncoder(a.stdout).Encode(groupShowFormOf(g))
		}
		// An empty row ends a table's columns.
		rows := append(groupRows(g), nil)
		rows = append(append(rows, instanceRows(g)...), nil)
		return printTable(a.stdout, append(rows, placementRows(g)...))
	})
}

type groupKey struct {
	Group string `arg:"" help:"The name that group list shows."`
	Key   string `arg:"" help:"A key in the group's span."`
}

type groupOwnerCmd struct{ groupKey }

// Run waits for a range that is between owners.
func (cmd *groupOwnerCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		// A table would wait for a group that does not exist.
		if _, err := owner.Describe(ctx, c, cmd.Group); err != nil {
			return err
		}
		table, err := owner.OpenTable(c, cmd.Group)
		if err != nil {
			return err
		}
		defer func() { _ = table.Close() }() // it has written nothing
		h, err := table.Wait(ctx, []byte(cmd.Key))
		if err != nil {
			return err
		}
		return a.report(holderForm{h.Name, h.Address, jsonform.SpanOf(h.Span), h.Fence.String()}, "%s %s", shown(h.Name), orDash(h.Address))
	})
}

type groupSplitCmd struct{ groupKey }

// Run returns once both halves are served.
func (cmd *groupSplitCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		return owner.Split(ctx, c, cmd.Group, []byte(cmd.Key))
	})
}

type groupMergeCmd struct{ groupKey }

// Run returns once the joined range is served.
func (cmd *groupMergeCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		return owner.Merge(ctx, c, cmd.Group, []byte(cmd.Key))
	})
}

type groupMoveCmd struct {
	groupKey
	Instance string `arg:"" help:"The instance's name, as show prints it."`
}

// Run returns once the instance serves the range.
func (cmd *groupMoveCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		return owner.Move(ctx, c, cmd.Group, []byte(cmd.Key), cmd.Instance)
	})
}

type groupRemoveCmd struct {
	Group string `arg:"" help:"The name that group list shows."`
}

// Run removes the group's state, claim and guard.
func (cmd *groupRemoveCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return owner.Remove(ctx, c, cmd.Group) })
}
