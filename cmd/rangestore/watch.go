package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

type watchCmd struct {
	Prefix   string  `arg:"" optional:"" help:"Watch only the keys that begin with this."`
	From     *uint64 `placeholder:"LSN" xor:"start" help:"Begin with the changes at this LSN, and not with the next ones."`
	Image    bool    `xor:"start" help:"Begin with an image of the keys as they are now."`
	Previous bool    `help:"Show with each change what it replaced."`
	Leases   bool    `help:"Also show changes of a range's holder or guard."`
}

// Run prints changes until SIGINT or SIGTERM.
func (cmd *watchCmd) Run(ctx context.Context, a *app) error {
	opts := rangefollow.Options{Previous: cmd.Previous, Name: processName("watch"), Logger: newLogger(a.stderr, "warn", a.JSON)}
	if cmd.From != nil {
		opts.From = rangefollow.Since(*cmd.From)
	} else {
		opts.FromNow = !cmd.Image
	}
	err := a.stream(ctx, func(ctx context.Context, c *client.Client, answered func()) error {
		lines := eventPrinter{out: bufio.NewWriter(a.stdout), asJSON: a.JSON, leases: cmd.Leases}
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
			if err := lines.print(event); err != nil {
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

// eventPrinter turns events into lines.
type eventPrinter struct {
	out            *bufio.Writer
	asJSON, leases bool
	// partial is set between a reset and its mark, the only mark that is printed.
	partial bool
	err     error
}

func (p *eventPrinter) print(event rangefollow.Event) error {
	for _, span := range event.Spans {
		p.change(jsonform.ResetOf(event.LSN, span), span.String())
	}
	if p.leases {
		for form := range jsonform.LeaseChangesOf(event.LSN, event.Ranges, event.Records) {
			p.lease(form)
		}
	}
	for _, item := range event.Items {
		p.change(jsonform.ImageOf(event.LSN, item), itemLine(item, false))
	}
	for rangeID, change := range event.Changes() {
		p.change(jsonform.ChangeOf(event.LSN, rangeID, change), changeColumns(change)...)
	}
	if p.partial && event.Kind == rangefollow.KindMark {
		p.change(jsonform.MarkOf(event.LSN))
	}
	p.partial = event.Partial
	return cmp.Or(p.err, p.out.Flush())
}

func (p *eventPrinter) lease(form jsonform.LeaseChange) {
	columns := []string{fmt.Sprint("range ", form.RangeID), "not leased"}
	if form.Holder != "" {
		columns[1] = "held by " + shown(form.Holder)
	}
	if form.Guarded {
		columns = append(columns, "guarded")
	}
	p.line(form, form.Change, columns)
}

func (p *eventPrinter) change(form jsonform.Change, columns ...string) { p.line(form, form, columns) }

// line prints form as JSON, or else the LSN and op of head, and columns.
func (p *eventPrinter) line(form any, head jsonform.Change, columns []string) {
	switch {
	case p.err != nil:
	case p.asJSON:
		p.err = jsonform.NewEncoder(p.out).Encode(form)
	default:
		_, p.err = fmt.Fprintln(p.out, strings.Join(append([]string{fmt.Sprint(head.LSN), head.Op}, columns...), "\t"))
	}
}

func changeColumns(change kv.Change) []string {
	columns := []string{itemLine(change.Item, change.Deleted)}
	switch {
	case change.PreviousValueOmitted:
		return append(columns, "previous value omitted")
	case change.Previous != nil:
		return append(columns, "was "+shown(change.Previous.Value))
	}
	return columns
}
