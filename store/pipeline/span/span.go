// Package span has the pipeline plugins that read and write a span of a store.
//
// An [Input] gives an image of its span and then each transaction, whole. An
// [Output] commits what it is given together with its position, so that each
// change takes effect once. Either may use another store than the pipeline's.
package span

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
)

const (
	// formatVersion is that of the checkpoints, and of an output's ledger.
	formatVersion = 1
	// callTimeout bounds one call to a store. The pipeline then backs off, and
	// says why it is not moving.
	callTimeout = 15 * time.Second
)

// header begins everything that the plugins store, and says whose it is.
type header struct {
	Version int    `json:"version"`
	Plugin  string `json:"plugin"`
	StoreID string `json:"store_id"`
	Start   []byte `json:"start"`
	End     []byte `json:"end"`
}

func newHeader(plugin string, span kv.Span) header {
	return header{Version: formatVersion, Plugin: plugin, Start: bytes.Clone(span.Start), End: bytes.Clone(span.End)}
}

func (h header) span() kv.Span { return kv.Span{Start: h.Start, End: h.End} }

// check refuses data that does not begin with the same header.
func (h header) check(data []byte) error {
	var stored header
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Plugin == h.Plugin && stored.Version > formatVersion:
		err = fmt.Errorf("%w: the state of the %s has format %d, and this build reads %d", kv.ErrVersion, h.Plugin, stored.Version, formatVersion)
	case err != nil || stored.Plugin != h.Plugin:
		err = fmt.Errorf("%w: the checkpoint is not that of a %s", kv.ErrInvalid, h.Plugin)
	case stored.StoreID != h.StoreID:
		err = fmt.Errorf("%w: the %s was of store %s, and is now of store %s", kv.ErrWrongStore, h.Plugin, stored.StoreID, h.StoreID)
	case !stored.span().Equal(h.span()):
		err = fmt.Errorf("%w: the %s was of %v, and is now of %v", kv.ErrInvalid, h.Plugin, stored.span(), h.span())
	}
	return pipeline.Permanent(err)
}

// decode reads stored state, which must begin with the same header.
func decode[T any](h header, data []byte, into *T) error {
	if err := h.check(data); err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return pipeline.Permanent(fmt.Errorf("%w: the state of the %s: %w", kv.ErrDamaged, h.Plugin, err))
	}
	return nil
}

func checkSpan(c *client.Client, span kv.Span) error {
	switch {
	case c == nil:
		return fmt.Errorf("%w: a span plugin needs a client", kv.ErrInvalid)
	case reserved.Is(span.Start):
		return fmt.Errorf("%w: the keys of %v are reserved", kv.ErrInvalid, span)
	case !span.Overlaps(span):
		return fmt.Errorf("%w: the span %v has no keys", kv.ErrInvalid, span)
	}
	return nil
}

// present returns the id of c's store and its latest LSN. Unlike a status, it
// needs a quorum and waits for no other member.
func present(ctx context.Context, c *client.Client, span kv.Span) (now rangefollow.Cursor, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for event, failure := range c.Follow(ctx, span, rangefollow.Options{FromNow: true}) {
		if now, err = event.Cursor, failure; now.LSN != 0 {
			break
		}
	}
	if err != nil {
		return now, classify(fmt.Errorf("cannot reach %v: %w", span, err))
	}
	return now, nil
}

// classify marks the store's errors that trying again cannot mend.
func classify(err error) error {
	for _, final := range []error{kv.ErrInvalid, kv.ErrLimit, kv.ErrDenied, kv.ErrWrongStore, kv.ErrFutureLSN, kv.ErrVersion, kv.ErrClosed} {
		if errors.Is(err, final) {
			return pipeline.Permanent(err)
		}
	}
	return err
}
