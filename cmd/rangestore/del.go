package main

import (
	"context"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type delCmd struct {
	Key    string     `arg:"" help:"The key. It is no failure if it is absent."`
	Prefix bool       `help:"Delete every key that begins with KEY, in one transaction."`
	Write  writeFlags `embed:""`
}

// Run deletes. Finding nothing to delete is no failure.
func (cmd *delCmd) Run(ctx context.Context, a *app) error {
	op := kv.Delete([]byte(cmd.Key))
	if cmd.Prefix {
		op = kv.DeleteSpan(kv.Prefix(cmd.Key))
	}
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		result, err := c.Txn(ctx, kv.Txn{Fences: cmd.Write.fences(), Then: []kv.Op{op}})
		if err != nil {
			return err
		}
		deleted := result.Ops[0].Deleted
		return a.report(struct {
			LSN     uint64 `json:"lsn"`
			Deleted uint64 `json:"deleted"`
		}{result.LSN, deleted}, "lsn %d, deleted %d", result.LSN, deleted)
	})
}
