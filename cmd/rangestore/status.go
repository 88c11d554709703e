package main

import (
	"context"
	"fmt"

	"github.com/rangestore/rangestore/internal/jsonform"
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
		err = a.report(jsonform.StatusOf(status), "store %s, lsn %d, term %d, %s", shown(status.StoreID), status.LSN, status.Term, leader)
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
		return printTable(a.stdout, rows)
	})
}
