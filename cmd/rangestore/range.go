package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type rangeCmd struct {
	List    rangeListCmd    `cmd:"" help:"List ranges with their holders."`
	Split   rangeSplitCmd   `cmd:"" help:"Add a boundary at a key."`
	Merge   rangeMergeCmd   `cmd:"" help:"Remove the boundary at a key."`
	Guard   rangeGuardCmd   `cmd:"" help:"Refuse writes without a fence, even while nobody holds a lease."`
	Unguard rangeUnguardCmd `cmd:"" help:"Lift a guard."`
}

type rangeListCmd struct {
	Prefix string `arg:"" optional:"" help:"List only the ranges that overlap this prefix."`
}

// Run lists the ranges in key order.
func (cmd *rangeListCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		ranges, err := c.Ranges(ctx, kv.Prefix(cmd.Prefix))
		if err != nil {
			return err
		}
		if !a.JSON {
			return printTable(a.stdout, rangeRows(ranges))
		}
		enc := jsonform.NewEncoder(a.stdout)
		for _, r := range ranges {
			if err := enc.Encode(jsonform.RangeOf(r)); err != nil {
				return err
			}
		}
		return nil
	})
}

func rangeRows(ranges []kv.Range) [][]string {
	rows := [][]string{{"RANGE", "START", "END", "HOLDER", "FENCE", "GUARDED", "LSN", "KEYS", "BYTES"}}
	for _, r := range ranges {
		form := jsonform.RangeOf(r)
		about := ""
		if r.Estimated {
			about = "~"
		}
		rows = append(rows, []string{
			fmt.Sprint(r.ID), shown(r.Span.Start), shownEnd(r.Span), orDash(form.Holder), orDash(form.Fence),
			yesOrNo(r.Guarded), fmt.Sprint(r.Position.AppliedLSN), fmt.Sprint(about, r.Keys), fmt.Sprint(about, r.Bytes),
		})
	}
	return rows
}

type rangeSplitCmd struct {
	Key    string `arg:"" help:"The first key of the range after the new boundary."`
	Prefix bool   `help:"Cut at both ends of the keys that begin with KEY."`
}

// Validate is called by kong.
func (cmd *rangeSplitCmd) Validate() error {
	if cmd.Key == "" {
		return errors.New("KEY is empty")
	}
	return nil
}

// Run makes the cuts in one command.
func (cmd *rangeSplitCmd) Run(ctx context.Context, a *app) error {
	keys := [][]byte{[]byte(cmd.Key)}
	if end := kv.Prefix(cmd.Key).Clip().End; cmd.Prefix && string(end) != kv.Reserved {
		keys = append(keys, end)
	}
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return c.Split(ctx, keys...) })
}

type rangeMergeCmd struct {
	Key string `arg:"" help:"The start of a range, which is joined with the one before."`
}

// Run joins the two ranges that meet at the key.
func (cmd *rangeMergeCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return c.Merge(ctx, []byte(cmd.Key)) })
}

type rangeGuardCmd struct {
	Prefix string `arg:"" help:"The keys to guard."`
}

// Run sets the guard.
func (cmd *rangeGuardCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return c.Guard(ctx, kv.Prefix(cmd.Prefix)) })
}

type rangeUnguardCmd struct {
	Prefix string `arg:"" help:"The prefix that was guarded."`
}

// Run lifts the guard.
func (cmd *rangeUnguardCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return c.Unguard(ctx, kv.Prefix(cmd.Prefix)) })
}
