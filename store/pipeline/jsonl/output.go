package jsonl

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/pipeline"
)

const outputKind = "directory of JSON Lines"

// Output writes one file for each barrier that had items. Read in the order of
// their names, the files *.jsonl hold every change once:
//
//	{"input":"orders","position":7,"op":"put","key":"a","value":"1","mod_lsn":7}
//
// Op is put or delete. Where history is gone, it is reset, with the start and end
// of the keys to forget, then image for each key that there is, and then mark.
//
// A file appears whole, holds whole transactions, never changes, and may be moved
// or deleted by its reader. Names that begin with a dot belong to the pipeline.
// Standbys must see the same directory.
type Output struct {
	dir directory

	replicaVersion uint64
	files          uint64 // begun under replicaVersion
	// The file being written, if any, is the last one begun. Those in sealed are
	// durable, and wait for the checkpoint that names them.
	file   *os.File
	buffer *bufio.Writer
	sealed []fileID
	// held has, for each input, the position of the last whole item that was
	// published when the output recovered, and reached that of the last one since.
	held, reached map[string]uint64
	// imaging is set from a reset to the end of its run.
	imaging bool
}

type outputState struct {
	header
	Staged    []fileID          `json:"staged"`
	Positions map[string]uint64 `json:"positions,omitempty"`
}

// line is a [jsonform.Change] with a position in place of the LSN.
type line struct {
	Input    string `json:"input"`
	Position uint64 `json:"position"`
	Op       string `json:"op"`
	jsonform.Item
	jsonform.Span
}

// NewOutput returns an output that writes into dir, and creates it if need be.
func NewOutput(dir string) (*Output, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: the path of the directory is empty", kv.ErrInvalid)
	}
	return &Output{dir: directory{path: dir}}, nil
}

// Start implements [pipeline.Plugin].
func (o *Output) Start(_ context.Context, env pipeline.Env) error {
	o.dir.tag = tagOf(env)
	return nil
}

// Stop discards the file being written. Sealed ones stay: a checkpoint may name them.
func (o *Output) Stop(context.Context) error {
	file := o.file
	*o = Output{dir: o.dir}
	if file == nil {
		return nil
	}
	return errors.Join(file.Close(), unlessAbsent(os.Remove(file.Name())))
}

// Recover publishes the files that the checkpoint names, and deletes the others
// that earlier replica versions staged. If the directory is ahead of the checkpoint,
// as it is after a restore, the items that it has are skipped.
func (o *Output) Recover(ctx context.Context, replicaVersion uint64, checkpoint []byte) error {
	state := outputState{header: header{outputKind, formatVersion}, Positions: map[string]uint64{}}
	if err := errors.Join(decode(checkpoint, outputKind, &state), o.Stop(ctx)); err != nil {
		return err
	}
	o.replicaVersion = replicaVersion
	enter := o.dir.recognize
	if checkpoint == nil {
		enter = o.dir.create
	}
	if err := enter(); err != nil {
		return err
	}
	if err := o.dir.catchUp(replicaVersion, &state); err != nil {
		return err
	}
	o.held, o.reached = state.Positions, maps.Clone(state.Positions)
	if err := o.publish(state); err != nil {
		return err
	}
	return o.dir.sweep(replicaVersion)
}

// publish takes a checkpoint that has been stored. A record always names a file,
// so one that Recover has read is written anew before it is swept.
func (o *Output) publish(state outputState) error {
	if len(state.Staged) == 0 {
		return nil
	}
	if err := o.dir.record(o.replicaVersion, state); err != nil {
		return err
	}
	return o.dir.publish(state.Staged)
}

func (o *Output) state() outputState {
	return outputState{header{outputKind, formatVersion}, o.sealed, o.reached}
}

// PrepareBatch has nothing to do.
func (*Output) PrepareBatch(context.Context, pipeline.Batch) (bool, error) { return true, nil }

// WriteBatch appends to a staged file.
func (o *Output) WriteBatch(_ context.Context, batch pipeline.Batch) (bool, error) {
	for _, item := range batch.Items {
		if held, ok := o.held[item.Input]; ok && item.Position <= held {
			continue
		}
		if !item.Partial {
			o.reached[item.Input] = item.Position
		}
		for _, form := range o.forms(item) {
			if err := o.write(line{item.Input, item.Position, form.Op, form.Item, form.Span}); err != nil {
				return false, err
			}
		}
	}
	return true, nil
}

func (o *Output) forms(item pipeline.Item) []jsonform.Change {
	var forms []jsonform.Change
	for _, span := range item.Reset {
		o.imaging = true
		forms = append(forms, jsonform.ResetOf(0, span))
	}
	for _, c := range item.Changes {
		stored := kv.Item{Key: c.Key, Value: c.Value, ModLSN: c.ModLSN}
		if o.imaging && !c.Deleted {
			forms = append(forms, jsonform.ImageOf(0, stored))
		} else {
			forms = append(forms, jsonform.ChangeOf(0, 0, kv.Change{Item: stored, Deleted: c.Deleted}))
		}
	}
	if o.imaging && !item.Partial {
		o.imaging = false
		forms = append(forms, jsonform.MarkOf(0))
	}
	return forms
}

func (o *Output) write(l line) (err error) {
	if o.file == nil {
		o.files++
		if o.file, err = o.dir.stage(fileID{o.replicaVersion, o.files}); err != nil {
			return err
		}
		o.buffer = bufio.NewWriterSize(o.file, bufferSize)
	}
	return jsonform.NewEncoder(o.buffer).Encode(l)
}

// Synced makes the staged file durable.
func (o *Output) Synced(context.Context, uint64) (bool, error) {
	if o.file == nil {
		return true, nil
	}
	file := o.file
	o.file = nil
	// If the file was deleted while open, no checkpoint may name it.
	_, gone := os.Stat(file.Name())
	if err := errors.Join(gone, o.buffer.Flush(), file.Sync(), file.Close(), syncDir(o.dir.path)); err != nil {
		return false, err
	}
	o.sealed = append(o.sealed, fileID{o.replicaVersion, o.files})
	return true, nil
}

// Checkpoint names the files that are staged.
func (o *Output) Checkpoint(context.Context) ([]byte, error) {
	return json.Marshal(o.state())
}

// Checkpointed publishes the staged files.
func (o *Output) Checkpointed(context.Context, uint64) error {
	if err := o.publish(o.state()); err != nil {
		return err
	}
	o.sealed = nil
	return nil
}

// Completed is always true: what is staged is published at the last barrier.
func (*Output) Completed(context.Context) (bool, error) { return true, nil }
