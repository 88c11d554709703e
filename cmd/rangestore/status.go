package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
)

type statusCmd struct{}

// Run prints what one member can see, with or without a quorum.
func (*statusCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		status, err := c.Status(ctx)
		if err != nil {
			return err
		}
		leader := "no leader"
		if status.Leader != "" {
			leader = "leader " + shown(status.Leader)
		}
		err = a.report(jsonform.StatusOf(status), "store %s, timeline %d, lsn %d, term %d, %s",
			shown(status.StoreID), status.Timeline, status.LSN, status.Term, leader)
		if err != nil || a.JSON {
			return err
		}
		rows := [][]string{{"NAME", "ID", "ROLE", "CLIENT", "PEER", "LSN", "HEALTH"}}
		for _, m := range status.Members {
			health := "ok"
			if !m.Healthy {
				health = "unhealthy: " + shown(m.Problem)
			}
			rows = append(rows, []string{
				shown(m.Name), shown(m.ID), string(m.Role), shown(m.ClientAddr), shown(m.PeerAddr), fmt.Sprint(m.LSN), health,
			})
		}
		if err := printTable(a.stdout, rows); err != nil || status.BestSurvivor == "" {
			return err
		}
		best := status.Members[slices.IndexFunc(status.Members, func(m kv.Member) bool { return m.ID == status.BestSurvivor })]
		_, err = fmt.Fprintf(a.stdout, "no quorum; the best survivor of those that answer is %s (%s), whose log ends at term %d, index %d\n"+
			"if the others are gone for good, restart it with --recover %s\n",
			shown(best.Name), shown(best.ID), best.LogTerm, best.LogIndex, shown(store.Survivor{ID: best.ID, Timeline: status.Timeline}.String()))
		return err
	})
}
