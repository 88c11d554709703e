package httpapi

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

const (
	// maxMemory bounds the bodies and answers of all requests together. Past it a
	// request is refused as overloaded. Watches have as much again, for the
	// transactions that they gather. The node itself bounds the pages of streams.
	maxMemory = 512 << 20
	// A byte of a body or of an answer counts so many times, for its copies as
	// text, as a value and as a message.
	copies = 4
	// elementSize is what each field and element of JSON adds, however short its text.
	elementSize = 16
	// maxJSON holds the largest request in base64.
	maxJSON = 2 * kv.MaxRequestSize
)

// share is the part of maxMemory that one request holds.
type share struct {
	memory *semaphore.Weighted
	held   int64
}

// grow never refuses a size of 0, and so never a renewal.
func (s *share) grow(size int) error {
	if !s.memory.TryAcquire(copies * int64(size)) {
		return fmt.Errorf("%w: HTTP requests hold their %d MiB of memory", kv.ErrOverloaded, maxMemory>>20)
	}
	s.held += copies * int64(size)
	return nil
}

func (s *share) release() {
	s.memory.Release(s.held)
	s.held = 0
}

// Write counts a body as it arrives, so that announcing a large one holds nothing.
func (s *share) Write(b []byte) (int, error) {
	if err := s.grow(len(b)); err != nil {
		return 0, err
	}
	return len(b), nil
}

// body reads all of the request's body. What names it in the error past limit.
func (c *call) body(what string, limit int) ([]byte, error) {
	if c.r.ContentLength > int64(limit) {
		return nil, backend.Exceeded(what, limit)
	}
	if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, invalid("a body cannot have the Content-Encoding %.64q", encoding)
	}
	body, err := io.ReadAll(io.TeeReader(io.LimitReader(c.r.Body, int64(limit)+1), &c.share))
	switch {
	case errors.Is(err, kv.ErrOverloaded):
		return nil, err
	case err != nil && c.r.Context().Err() != nil:
		return nil, fmt.Errorf("%w: the body did not arrive in time: %s", kv.ErrUnavailable, err.Error())
	case err != nil:
		return nil, invalid("the body is incomplete: %v", err)
	case len(body) > limit:
		return nil, backend.Exceeded(what, limit)
	}
	return body, nil
}

// decode reads the request's body as JSON, whatever its Content-Type: curl -d
// calls everything a form.
func decode[T any](c *call, read func(io.Reader) (T, error)) (none T, err error) {
	body, err := c.body("size of the JSON text", maxJSON)
	if err == nil {
		err = c.share.grow(elementSize * bytes.Count(body, []byte(",")))
	}
	if err != nil {
		return none, err
	}
	return read(bytes.NewReader(body))
}
