package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/schollz/progressbar/v3"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type exportCmd struct {
	Prefix string    `arg:"" optional:"" help:"Export only the keys that begin with this."`
	Read   readFlags `embed:""`
}

// Help is called by kong.
func (*exportCmd) Help() string {
	return `To undo a delete that printed "lsn 42", while history still reaches that far:

    rangestore export orders/ --at 41 > orders.jsonl
    rangestore import orders.jsonl

That also sets back any of those keys that were written again since.`
}

// exported counts what an export has printed.
type exported struct{ keys, ofSessions int }

// Run prints the keys, and names their LSN on standard error.
func (cmd *exportCmd) Run(ctx context.Context, a *app) error {
	return a.connect(func(c *client.Client) error {
		span := kv.Prefix(cmd.Prefix)
		lsn, total, err := cmd.survey(ctx, a, c, span)
		if err != nil {
			return err
		}
		barTo := a.stderr
		if isTerminal(a.stdout) {
			barTo = io.Discard // it would be drawn among the lines
		}
		bar := newProgress(barTo, total, progressbar.OptionShowIts(), progressbar.OptionSetItsString("keys"))
		n, err := writeExport(a.stdout, a.scan(ctx, c, span, append(cmd.Read.options(), client.At(lsn))...), bar)
		bar.clear()
		if err != nil && n.keys > 0 {
			return fmt.Errorf("the export is incomplete: %w", err)
		}
		if err != nil {
			return err
		}
		a.notef("exported %s as of lsn %d", counted(n.keys, "key"), lsn)
		if n.ofSessions > 0 {
			a.notef(`%s with "session" will end with that session here, but an import stores every key for good`, counted(n.ofSessions, "key"))
		}
		return nil
	})
}

// survey returns the LSN to export, and about how many keys span has then, or 0
// if the store has not counted them. It counts by range, and for the present only.
func (cmd *exportCmd) survey(ctx context.Context, a *app, c *client.Client, span kv.Span) (lsn uint64, keys int64, err error) {
	if cmd.Read.At != 0 {
		return cmd.Read.At, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.timeout())
	defer cancel()
	if isTerminal(a.stderr) && !cmd.Read.Stale {
		ranges, _ := c.Ranges(ctx, span) // a bar can do without a total
		keys = keysIn(span.Clip(), ranges)
	}
	now, err := c.Read(ctx, kv.Txn{}, cmd.Read.options()...)
	return now.LSN, keys, err
}

// keysIn adds up the keys of ranges, unless they are estimates or reach beyond span.
func keysIn(span kv.Span, ranges []kv.Range) (keys int64) {
	for _, r := range ranges {
		if r.Estimated || bytes.Compare(r.Span.Start, span.Start) < 0 || bytes.Compare(r.Span.Clip().End, span.End) > 0 {
			return 0
		}
		keys += r.Keys
	}
	return keys
}

// writeExport writes whole lines, also if the scan fails on the way. They have
// no counters, so that two stores with the same data give the same file.
func writeExport(w io.Writer, items iter.Seq2[kv.Item, error], bar progress) (n exported, err error) {
	out := bufio.NewWriterSize(w, 64<<10)
	defer func() { err = cmp.Or(err, out.Flush()) }()
	enc := jsonform.NewEncoder(out)
	for item, err := range items {
		if err != nil {
			return n, err
		}
		if err := enc.Encode(jsonform.ItemOf(kv.Item{Key: item.Key, Value: item.Value, Session: item.Session})); err != nil {
			return n, err
		}
		if n.keys++; item.Session != 0 {
			n.ofSessions++
		}
		bar.set(int64(n.keys))
	}
	return n, nil
}
