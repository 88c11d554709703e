package main

import (
	"bytes"
	"context"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/store/client"
)

type getCmd struct {
	Key  string    `arg:"" help:"The key. If it is absent, the exit code is 3."`
	Read readFlags `embed:""`
}

// Run prints the value byte for byte. Only a terminal gets a line end after it.
func (cmd *getCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		item, err := c.Get(ctx, []byte(cmd.Key), cmd.Read.options()...)
		if err != nil {
			return err
		}
		if a.JSON {
			return jsonform.NewEncoder(a.stdout).Encode(jsonform.ItemOf(item))
		}
		if isTerminal(a.stdout) && !bytes.HasSuffix(item.Value, []byte("\n")) {
			item.Value = append(item.Value, '\n')
		}
		_, err = a.stdout.Write(item.Value)
		return err
	})
}
