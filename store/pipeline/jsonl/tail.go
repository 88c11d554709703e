package jsonl

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"

	"github.com/rangestore/rangestore/store/pipeline"
)

const (
	bufferSize = 64 << 10
	// windowSize bounds what is compared each time the file grows.
	windowSize = 4 << 10
)

// tail is an open file, and the part of it that has been taken.
type tail struct {
	file   *os.File
	seen   os.FileInfo   // from before reader last started
	reader *bufio.Reader // may have run ahead of offset

	// Invariant: sum and newlines describe the first offset bytes, and window
	// holds the last of them.
	offset   int64
	sum      hash.Hash
	newlines uint64
	window   []byte
}

// openTail opens path after its first offset bytes, which must hash to sum.
func openTail(ctx context.Context, path string, offset int64, sum []byte) (_ *tail, err error) {
	// Opening a named pipe would block, so look first.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, pipeline.Permanent(fmt.Errorf("%s is not a regular file, so it could not be read again after a failure", path))
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, file.Close())
		}
	}()
	t := &tail{file: file, reader: bufio.NewReaderSize(file, bufferSize), sum: sha256.New()}
	if t.seen, err = file.Stat(); err != nil {
		return nil, err
	}
	for buffer := make([]byte, bufferSize); t.offset < offset; {
		n, err := t.reader.Read(buffer[:min(bufferSize, offset-t.offset)])
		if errors.Is(err, io.EOF) {
			return nil, changed(path, offset)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		t.take(buffer[:n])
	}
	if offset > 0 && !bytes.Equal(t.sum.Sum(nil), sum) {
		return nil, changed(path, offset)
	}
	return t, nil
}

func changed(path string, offset int64) error {
	return pipeline.Permanent(fmt.Errorf("%s does not begin with the %d bytes that the pipeline has already read; "+
		"put them back, or remove the pipeline to read the file anew", path, offset))
}

// take moves past text, which reader has just returned.
func (t *tail) take(text []byte) {
	t.offset += int64(len(text))
	t.sum.Write(text)
	t.newlines += uint64(bytes.Count(text, []byte("\n")))
	t.window = append(t.window[:0], text[max(0, len(text)-windowSize):]...)
}

// midLine reports whether the last line taken had no end.
func (t *tail) midLine() bool { return t.offset > 0 && !bytes.HasSuffix(t.window, []byte("\n")) }

// refresh is called after the end of the file was met. It reports whether the file
// has been written to since, and if so, reading goes on from offset.
//
// Hashing all that was taken at each append would be quadratic. So a file that has
// grown, and still has the window in its place, is trusted until it is next opened.
func (t *tail) refresh(ctx context.Context) (bool, error) {
	now, err := os.Stat(t.file.Name())
	if err != nil {
		return false, err
	}
	same := os.SameFile(now, t.seen)
	if same && now.Size() == t.seen.Size() && now.ModTime().Equal(t.seen.ModTime()) {
		return false, nil
	}
	if same && now.Size() > t.seen.Size() && t.windowHolds() {
		t.seen = now
		t.reader.Reset(t.file)
		_, err := t.file.Seek(t.offset, io.SeekStart)
		return true, err
	}
	reopened, err := openTail(ctx, t.file.Name(), t.offset, t.sum.Sum(nil))
	if err != nil {
		return false, err
	}
	old := t.file
	*t = *reopened
	return true, old.Close()
}

func (t *tail) windowHolds() bool {
	now := make([]byte, len(t.window))
	_, err := t.file.ReadAt(now, t.offset-int64(len(now)))
	return err == nil && bytes.Equal(now, t.window)
}
