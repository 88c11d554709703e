package main

import (
	"context"
	"fmt"
	"io"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type putCmd struct {
	Key   string     `arg:"" help:"Any bytes, up to 8 KiB. Put -- before a key or value that begins with a dash."`
	Value *string    `arg:"" optional:"" help:"Read from standard input if left out."`
	Write writeFlags `embed:""`
	IfLSN *uint64    `name:"if-lsn" placeholder:"N" help:"Write only if the key's mod_lsn is N; 0 means that the key must be absent."`
}

// Run stores the value.
func (cmd *putCmd) Run(ctx context.Context, a *app) error {
	value, err := cmd.value(ctx, a.stdin)
	if err != nil {
		return err
	}
	key := []byte(cmd.Key)
	txn := kv.Txn{Fences: cmd.Write.fences(), Then: []kv.Op{kv.Put(key, value)}}
	if cmd.IfLSN != nil {
		txn.If = []kv.Compare{kv.ModLSNIs(key, *cmd.IfLSN)}
		txn.Else = []kv.Op{{Kind: kv.OpGet, Key: key, KeysOnly: true}}
	}
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		result, err := c.Txn(ctx, txn)
		switch {
		case err != nil:
			return err
		case result.Succeeded:
			return a.report(struct {
				LSN uint64 `json:"lsn"`
			}{result.LSN}, "lsn %d", result.LSN)
		case len(result.Ops[0].Items) == 0:
			return fmt.Errorf("%w: key %.128q is absent", errCompareFailed, key)
		}
		return fmt.Errorf("%w: key %.128q has mod_lsn %d, not %d", errCompareFailed, key, result.Ops[0].Items[0].ModLSN, *cmd.IfLSN)
	})
}

// value reads at most one byte past the limit, which is enough for the client
// to refuse it.
func (cmd *putCmd) value(ctx context.Context, stdin io.Reader) ([]byte, error) {
	if cmd.Value != nil {
		return []byte(*cmd.Value), nil
	}
	return interruptible(ctx, func() ([]byte, error) {
		return io.ReadAll(io.LimitReader(stdin, kv.MaxValueSize+1))
	})
}
