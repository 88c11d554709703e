package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type importCmd struct {
	File  string     `arg:"" help:"A file of JSON Lines, or - for standard input."`
	Write writeFlags `embed:""`
}

// Help is called by kong.
func (*importCmd) Help() string {
	return `Each line is one object, as export prints them:

    {"key": "a", "value": "text"}
    {"key": "b", "value": {"stored": "as its JSON text"}}
    {"key_base64": "/wA=", "value_base64": "/g=="}
    {"op": "delete", "key": "a"}

Lines are stored in order, in many transactions, and replace keys that exist. A failure says through which line they were stored.`
}

// importReport counts what is known to be stored: all of the first Lines lines.
type importReport struct {
	Lines     int    `json:"lines"`
	Puts      int    `json:"puts"`
	Deletes   int    `json:"deletes"`
	LSN       uint64 `json:"lsn"`
	Completed bool   `json:"completed"`
}

func (r *importReport) add(b batch, lsn uint64) {
	r.Lines, r.LSN = b.last, lsn
	for _, op := range b.ops {
		if op.Kind == kv.OpDelete {
			r.Deletes++
		} else {
			r.Puts++
		}
	}
}

func (r *importReport) stored() string {
	text := "stored " + counted(r.Puts, "key")
	if r.Deletes > 0 {
		text += " and " + counted(r.Deletes, "delete")
	}
	return text
}

// explain adds what was stored to the error that ended an import.
func (r *importReport) explain(err error) error {
	switch unknown := errors.Is(err, kv.ErrOutcomeUnknown); {
	case unknown && r.Lines == 0:
		return fmt.Errorf("%w; that may have been stored, and nothing else was", err)
	case unknown:
		return fmt.Errorf("%w; that may have been stored; before it, %s, through line %d", err, r.stored(), r.Lines)
	case r.Lines == 0:
		return fmt.Errorf("%w; nothing was stored", err)
	case errors.Is(err, kv.ErrUnavailable):
		err = errors.New(err.Error()) // its exit code would claim that nothing was written
	}
	return fmt.Errorf("%w; %s, through line %d", err, r.stored(), r.Lines)
}

// Run stores the lines up to the first that fails. With --json, it reports
// after a failure too.
func (cmd *importCmd) Run(ctx context.Context, a *app) error {
	name, input, size := "standard input", a.stdin, int64(0)
	if cmd.File != "-" {
		f, err := interruptible(ctx, func() (*os.File, error) { return os.Open(cmd.File) }) // a named pipe waits
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }() // only read
		name, input = shown(cmd.File), f
	}
	if f, ok := input.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	return a.connect(func(c *client.Client) error {
		bar := newProgress(a.stderr, size, progressbar.OptionShowBytes(true))
		r, err := cmd.store(ctx, a, c, input, bar)
		bar.clear()
		if err == nil {
			return a.report(r, "%s from %s", r.stored(), counted(r.Lines, "line"))
		}
		err = r.explain(fmt.Errorf("%s, %w", name, err))
		if a.JSON {
			err = errors.Join(err, jsonform.NewEncoder(a.stdout).Encode(r))
		}
		return err
	})
}

// store keeps one transaction in flight, so that what is stored is always the
// start of the input. Its errors begin with the lines that they are about.
func (cmd *importCmd) store(ctx context.Context, a *app, c *client.Client, input io.Reader, bar progress) (r importReport, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for batches := readBatches(ctx, input); ; {
		var b batch
		select {
		case b = <-batches:
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			return r, fmt.Errorf("line %d: %w", r.Lines+1, context.Cause(ctx))
		}
		if len(b.ops) > 0 {
			// Ctrl-C lets the transaction finish, so that its outcome is known.
			bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.timeout())
			result, err := c.Txn(bounded, kv.Txn{Fences: cmd.Write.fences(), Then: b.ops})
			cancel()
			if err != nil {
				return r, fmt.Errorf("%s: %w", b.lines(), err)
			}
			r.add(b, result.LSN)
			bar.set(b.offset)
		}
		if errors.Is(b.end, io.EOF) {
			r.Completed = true
			return r, nil
		}
		if b.end != nil {
			return r, b.end
		}
	}
}
