package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

type scanCmd struct {
	Prefix   string    `arg:"" optional:"" help:"Print only the keys that begin with this."`
	Read     readFlags `embed:""`
	KeysOnly bool      `help:"Leave the values out."`
	Limit    int       `placeholder:"N" help:"Stop after N keys."`
	Replica  *string   `placeholder:"DIR" help:"Read a stopped follower's copy, and not the cluster."`
}

// Validate is called by kong.
func (cmd *scanCmd) Validate() error {
	switch {
	case cmd.Limit < 0:
		return errors.New("--limit must not be negative")
	case cmd.Replica != nil && cmd.Read.At != 0:
		return errors.New("--at does not go with --replica, which keeps no history")
	}
	return nil
}

// Run prints the items as they arrive.
func (cmd *scanCmd) Run(ctx context.Context, a *app) error {
	span := kv.Prefix(cmd.Prefix)
	if cmd.Replica != nil {
		r, err := replica.OpenReadOnly(*cmd.Replica, nil)
		if err != nil {
			return err
		}
		return errors.Join(cmd.print(ctx, a.stdout, a.JSON, r.Scan(span)), r.Close())
	}
	opts := append(cmd.Read.options(), client.Limit(cmd.Limit))
	if cmd.KeysOnly {
		opts = append(opts, client.KeysOnly())
	}
	return a.connect(func(c *client.Client) error {
		return cmd.print(ctx, a.stdout, a.JSON, a.scan(ctx, c, span, opts...))
	})
}

// print writes whole lines, also if the scan fails on the way.
func (cmd *scanCmd) print(ctx context.Context, w io.Writer, asJSON bool, items iter.Seq2[kv.Item, error]) (err error) {
	out := bufio.NewWriter(w)
	defer func() { err = cmp.Or(err, out.Flush()) }()
	enc := jsonform.NewEncoder(out)
	printed := 0
	for item, err := range items {
		if err := cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
		switch {
		case !asJSON:
			_, err = fmt.Fprintln(out, itemLine(item, cmd.KeysOnly))
		case cmd.KeysOnly:
			err = enc.Encode(jsonform.KeyOf(item))
		default:
			err = enc.Encode(jsonform.ItemOf(item))
		}
		if printed++; err != nil || printed == cmd.Limit {
			return err
		}
	}
	return nil
}

func itemLine(item kv.Item, keysOnly bool) string {
	if keysOnly {
		return shown(item.Key)
	}
	return shown(item.Key) + "\t" + shown(item.Value)
}
