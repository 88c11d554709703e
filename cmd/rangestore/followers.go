package main

import (
	"context"
	"fmt"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

type followersCmd struct{}

type progressForm struct {
	Follower string `json:"follower"`
	Member   string `json:"member"`
	rangefollow.Progress
	RecordsBehind uint64  `json:"records_behind"`
	SecondsBehind float64 `json:"seconds_behind"`
	CaughtUp      bool    `json:"caught_up"`
	NeedsImage    bool    `json:"needs_image"`
}

// Run prints a line for each follower and range.
func (*followersCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		followers, err := c.Followers(ctx)
		if err != nil {
			return err
		}
		enc := jsonform.NewEncoder(a.stdout)
		rows := [][]string{{"FOLLOWER", "MEMBER", "RANGE", "APPLIED", "STREAMED", "PRIMARY", "BEHIND"}}
		for _, f := range followers {
			for _, p := range f.Ranges {
				if !a.JSON {
					rows = append(rows, progressRow(f, p))
				} else if err := enc.Encode(progressForm{f.Name, f.Member, p.Progress, p.RecordsBehind, p.Behind.Seconds(), p.CaughtUp(), p.NeedsImage}); err != nil {
					return err
				}
			}
		}
		if a.JSON {
			return nil
		}
		return printTable(a.stdout, rows)
	})
}

func progressRow(f client.Follower, p client.RangeProgress) []string {
	behind := fmt.Sprintf("%d records, %.1f s", p.RecordsBehind, p.Behind.Seconds())
	switch {
	case p.CaughtUp():
		behind = "caught up"
	case p.NeedsImage:
		behind = "copying"
	}
	return []string{
		shown(f.Name), shown(f.Member), fmt.Sprint(p.RangeID), fmt.Sprint(p.AppliedLSN), fmt.Sprint(p.StreamedLSN), fmt.Sprint(p.PrimaryLSN), behind,
	}
}
