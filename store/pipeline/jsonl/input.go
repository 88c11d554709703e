package jsonl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
)

const (
	inputKind = "JSON Lines file"
	// lookInterval is how often a file that has been read to its end is looked at.
	lookInterval = 20 * time.Millisecond
)

// InputOptions configures an [Input].
type InputOptions struct {
	// Once ends the input at the end of the file, where the last line needs no
	// line end. Otherwise it waits for more, and takes a line only once it has one.
	Once bool

	_ [0]func() // not comparable, so that fields of any type can be added
}

// Input reads a file that is only ever appended to. Each line is one item, whose
// position is the line's number:
//
//	{"key":"a","value":"text"}
//	{"key":"b","value":{"any":"JSON but null, stored as its text"}}
//	{"op":"delete","key":"a"}
//
// It also reads what [Output] writes. Blank lines are skipped. A bad line, or one
// of more than 16 MiB, is a permanent error that gives the file and the line. So is
// a change to the part that a checkpoint covers; the rest may be edited.
type Input struct {
	path string
	opts InputOptions

	tail  *tail // nil before Recover and after Stop
	atEnd bool
	// A bad line is reported only when no item is unstored. So outputs have published
	// every line before it, and its mending cannot renumber those unnoticed.
	bad      error
	unstored bool
}

type inputState struct {
	header
	Offset int64  `json:"offset"`
	SHA256 []byte `json:"sha256"`
}

// NewInput returns an input that reads the file at path.
func NewInput(path string, opts InputOptions) (*Input, error) {
	if path == "" {
		return nil, fmt.Errorf("%w: the path of the file is empty", kv.ErrInvalid)
	}
	return &Input{path: path, opts: opts}, nil
}

// Start implements [pipeline.Plugin]. The file is opened by Recover.
func (*Input) Start(context.Context, pipeline.Env) error { return nil }

// Stop closes the file.
func (in *Input) Stop(context.Context) error {
	open := in.tail
	*in = Input{path: in.path, opts: in.opts}
	if open == nil {
		return nil
	}
	return open.file.Close()
}

// Recover checks that the file still begins with what was read, by reading that
// again. A file that does not exist is waited for, unless the input is to end.
func (in *Input) Recover(ctx context.Context, _ uint64, checkpoint []byte) (err error) {
	var state inputState
	if err := errors.Join(decode(checkpoint, inputKind, &state), in.Stop(ctx)); err != nil {
		return err
	}
	in.tail, err = openTail(ctx, in.path, state.Offset, state.SHA256)
	if errors.Is(err, fs.ErrPermission) || in.opts.Once && errors.Is(err, fs.ErrNotExist) {
		return pipeline.Permanent(err)
	}
	return err
}

// Poll returns the next line.
func (in *Input) Poll(ctx context.Context, timeout time.Duration) (pipeline.Item, bool, error) {
	for deadline := time.Now().Add(timeout); ctx.Err() == nil; {
		if in.atEnd && !in.opts.Once {
			written, err := in.tail.refresh(ctx)
			if err != nil {
				return pipeline.Item{}, false, err
			}
			in.atEnd = !written
		}
		switch {
		case in.bad != nil && !in.unstored:
			return pipeline.Item{}, false, pipeline.Permanent(in.bad)
		case in.bad == nil && !in.atEnd:
			if item, ok, err := in.readLine(); ok || err != nil {
				return item, ok, err
			}
		case in.bad == nil && in.opts.Once, time.Now().After(deadline):
			return pipeline.Item{}, false, nil
		default:
			select {
			case <-ctx.Done():
			case <-time.After(min(lookInterval, time.Until(deadline))):
			}
		}
	}
	return pipeline.Item{}, false, ctx.Err()
}

// readLine takes one line, or else sets atEnd or bad.
func (in *Input) readLine() (pipeline.Item, bool, error) {
	number := in.tail.newlines + 1
	text, err := jsonform.ReadLine(in.tail.reader)
	if errors.Is(err, io.EOF) {
		if !in.opts.Once || len(text) == 0 {
			in.atEnd = true
			return pipeline.Item{}, false, nil
		}
		err = nil
	}
	if err != nil && !errors.Is(err, kv.ErrLimit) {
		return pipeline.Item{}, false, err
	}

	var line jsonform.Line
	var ok bool
	switch {
	case err != nil:
	case in.tail.midLine() && len(bytes.TrimSpace(text)) > 0:
		err = errors.New("the line has grown since it was read; put a line end before what was added")
	default:
		line, ok, err = jsonform.ParseLine(text)
	}
	if err != nil {
		in.bad = fmt.Errorf("%s, line %d: %w", in.path, number, err)
		return pipeline.Item{}, false, nil
	}
	// White space at the very end is left, for a line may yet follow it.
	if !ok && !bytes.HasSuffix(text, []byte("\n")) {
		in.atEnd = true
		return pipeline.Item{}, false, nil
	}
	in.tail.take(text)
	if !ok {
		return pipeline.Item{}, false, nil
	}
	in.unstored = true
	if line.Reset != nil {
		return pipeline.Item{Position: number, Reset: []kv.Span{*line.Reset}}, true, nil
	}
	return pipeline.Item{Position: number, Changes: []pipeline.Change{{Key: line.Key, Value: line.Value, Deleted: line.Deleted}}}, true, nil
}

// Checkpoint returns the length and the hash of what has been read.
func (in *Input) Checkpoint(context.Context) ([]byte, error) {
	return json.Marshal(inputState{header{inputKind, formatVersion}, in.tail.offset, in.tail.sum.Sum(nil)})
}

// Checkpointed implements [pipeline.Checkpointed].
func (in *Input) Checkpointed(context.Context, uint64) error {
	in.unstored = false
	return nil
}

// Synced is always true: no item is held back.
func (*Input) Synced(context.Context, uint64) (bool, error) { return true, nil }

// Completed reports whether an input that is to end has met the end of the file.
func (in *Input) Completed(context.Context) (bool, error) { return in.opts.Once && in.atEnd, nil }
