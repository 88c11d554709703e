package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
)

// A batch ends once it reaches one of these. They lie so far below the limits of
// a transaction that the largest line still fits, and other writers get their turn.
const (
	batchOps  = 2000
	batchSize = 1 << 20
	batchWait = 500 * time.Millisecond // for an input that trickles
)

// batch is the part of an import that one transaction stores.
type batch struct {
	ops         []kv.Op
	size        int   // of the keys and values
	first, last int   // the lines of the first and the last op
	offset      int64 // the bytes of input through the last op
	// end says why no batch follows: io.EOF, or what is wrong with the next line.
	end error
}

func (b batch) lines() string {
	if b.first == b.last {
		return fmt.Sprintf("line %d", b.first)
	}
	return fmt.Sprintf("lines %d to %d", b.first, b.last)
}

// inputLine is an operation with its place, or else the end of the input.
type inputLine struct {
	op     kv.Op
	number int
	offset int64
	end    error
}

// readBatches reads one batch ahead of its caller, until ctx or the input ends.
// A read of standard input cannot be cancelled, and is left for the process's exit to end.
func readBatches(ctx context.Context, input io.Reader) <-chan batch {
	// The buffer saves a switch of goroutines for each line, and holds 32 MiB at worst.
	lines, batches := make(chan inputLine, 16), make(chan batch)
	go func() {
		r := bufio.NewReaderSize(input, 64<<10)
		for line := (inputLine{}); line.end == nil; {
			line = nextLine(r, line)
			select {
			case lines <- line:
			case <-ctx.Done():
				return
			}
		}
	}()
	go func() {
		for b := (batch{}); b.end == nil; {
			b = nextBatch(ctx, lines)
			select {
			case batches <- b:
			case <-ctx.Done():
				return
			}
		}
	}()
	return batches
}

// nextLine returns the first line after previous that asks for something.
func nextLine(r *bufio.Reader, previous inputLine) inputLine {
	for number, offset := previous.number+1, previous.offset; ; number++ {
		text, err := jsonform.ReadLine(r)
		if errors.Is(err, io.EOF) && len(text) == 0 {
			return inputLine{end: io.EOF}
		}
		var line jsonform.Line
		var asks bool
		if err == nil || errors.Is(err, io.EOF) {
			line, asks, err = jsonform.ParseLine(text)
		}
		if line.Reset != nil {
			err = errors.New(`import does not take "op":"reset", which deletes a whole span; pipe does`)
		}
		switch offset += int64(len(text)); {
		case err != nil:
			return inputLine{end: fmt.Errorf("line %d: %w", number, err)}
		case line.Deleted:
			return inputLine{op: kv.Delete(line.Key), number: number, offset: offset}
		case asks:
			return inputLine{op: kv.Put(line.Key, line.Value), number: number, offset: offset}
		}
	}
}

func nextBatch(ctx context.Context, lines <-chan inputLine) (b batch) {
	var due <-chan time.Time
	for len(b.ops) < batchOps && b.size < batchSize {
		select {
		case line := <-lines:
			if b.end = line.end; b.end != nil {
				return b
			}
			if len(b.ops) == 0 {
				b.first, due = line.number, time.After(batchWait)
			}
			b.ops, b.last, b.offset = append(b.ops, line.op), line.number, line.offset
			b.size += len(line.op.Key) + len(line.op.Value)
		case <-due:
			return b
		case <-ctx.Done():
			return batch{end: context.Cause(ctx)}
		}
	}
	return b
}
