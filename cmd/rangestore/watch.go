package main

import (
	"bufio"
	"context"
	"fmt"
	"io"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

type watchCmd struct {
	Prefix string  `arg:"" optional:""`
	From   *uint64 `placeholder:"LSN" xor:"start" help:"Begin with the changes at this LSN, and not with the next ones."`
	Image  bool    `xor:"start" help:"Begin with an image of the keys as they are now."`
}

// Run prints changes until SIGINT or SIGTERM.
func (cmd *watchCmd) Run(ctx context.Context, a *app) error {
	opts := rangefollow.Options{Name: processName("watch"), Logger: newLogger(a.stderr, "warn", a.JSON)}
	if cmd.From != nil {
		opts.From = rangefollow.Since(*cmd.From)
	} else {
		opts.FromNow = !cmd.Image
	}
	err := a.stream(ctx, func(ctx context.Context, c *client.Client, answered func()) error {
		out := bufio.NewWriter(a.stdout)
		first := true
		for event, err := range c.Follow(ctx, kv.Prefix(cmd.Prefix), opts) {
			if err != nil {
				return err
			}
			answered()
			if first && opts.FromNow {
				a.notef("watching for changes after lsn %d", event.LSN)
			}
			if event.Kind == rangefollow.KindReset && (!first || !cmd.Image) {
				a.notef("history is gone: an image as of lsn %d follows, in place of the changes up to it", event.LSN)
			}
			first = false
			if err := printEvent(out, event, a.JSON); err != nil {
				return err
			}
			if err := out.Flush(); err != nil {
				return err
			}
		}
		return nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func printEvent(w io.Writer, event rangefollow.Event, asJSON bool) (err error) {
	line := func(form jsonform.Change, subject string) {
		switch {
		case err != nil:
		case asJSON:
			err = jsonform.NewEncoder(w).Encode(form)
		default:
			_, err = fmt.Fprintf(w, "%d\t%s\t%s\n", form.LSN, form.Op, subject)
		}
	}
	for _, span := range event.Spans {
		line(jsonform.ResetOf(event.LSN, span), span.String())
	}
	for _, item := range event.Items {
		line(jsonform.ImageOf(event.LSN, item), itemLine(item, false))
	}
	for rangeID, change := range event.Changes() {
		line(jsonform.ChangeOf(event.LSN, rangeID, change), itemLine(change.Item, change.Deleted))
	}
	return err
}
