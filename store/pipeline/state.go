package pipeline

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const stateVersion = 1

// The keys within a pipeline's span. Only the holder of its lease writes them.
const (
	stateKey = "state"
	// failureKey holds, as text, the last error since the last checkpoint. It is
	// apart from the state, which a failed copy may no longer know.
	failureKey = "failure"
)

// state is what a barrier stores.
type state struct {
	Version     int    `json:"version"`
	ID          string `json:"id"`
	Description string `json:"description,omitempty"`
	// Epoch is 0 until the first barrier, and then there are no checkpoints.
	Epoch     uint64            `json:"epoch"`
	Time      time.Time         `json:"time,omitzero"`
	Watermark time.Time         `json:"watermark,omitzero"`
	Completed bool              `json:"completed,omitempty"`
	Inputs    map[string][]byte `json:"inputs,omitempty"`
	Outputs   map[string][]byte `json:"outputs,omitempty"`
}

func spanOf(name string) kv.Span { return reserved.Span(reserved.Pipeline, name) }

func keyOf(name, key string) []byte { return append(spanOf(name).Start, key...) }

// loadState returns the zero state if there is no such pipeline.
func loadState(ctx context.Context, c *client.Client, name string) (state, error) {
	item, err := c.Get(reserved.Allow(ctx), keyOf(name, stateKey))
	if errors.Is(err, kv.ErrNotFound) {
		return state{}, nil
	} else if err != nil {
		return state{}, storeError("read the checkpoint", err)
	}
	s, err := decodeState(item.Value)
	return s, Permanent(err)
}

func decodeState(value []byte) (state, error) {
	var s state
	err := json.Unmarshal(value, &s)
	switch {
	case s.Version > stateVersion:
		return state{}, fmt.Errorf("%w: the pipeline's state has version %d, and this build reads %d", kv.ErrVersion, s.Version, stateVersion)
	case err != nil:
		return state{}, fmt.Errorf("%w: the pipeline's state is malformed: %w", kv.ErrDamaged, err)
	case s.ID == "":
		return state{}, fmt.Errorf("%w: the pipeline's state has no id", kv.ErrDamaged)
	}
	return s, nil
}

// store is one fenced write of s, and of whatever else must go with it.
func (s state) store(ctx context.Context, lease *client.Lease, name string, with ...kv.Op) error {
	s.Version = stateVersion
	value, err := json.Marshal(s)
	if err != nil {
		return Permanent(fmt.Errorf("encode the checkpoint: %w", err))
	}
	ops := append([]kv.Op{kv.Put(keyOf(name, stateKey), value), kv.Delete(keyOf(name, failureKey))}, with...)
	_, err = lease.Txn(reserved.Allow(ctx), kv.Txn{Then: ops})
	return storeError("store the checkpoint", err)
}

// fits refuses plugins other than those that s has checkpoints for.
func (s state) fits(opts Options) error {
	if s.Epoch == 0 {
		return nil
	}
	return errors.Join(sameNames("inputs", s.Inputs, opts.Inputs), sameNames("outputs", s.Outputs, opts.Outputs))
}

func sameNames[P Plugin](kind string, stored map[string][]byte, given map[string]P) error {
	have, want := slices.Sorted(maps.Keys(stored)), slices.Sorted(maps.Keys(given))
	if slices.Equal(have, want) {
		return nil
	}
	return Permanent(fmt.Errorf("%w: it has checkpoints for the %s %q, not %q: remove it, or choose another name", kv.ErrInvalid, kind, have, want))
}

// storeError says what the runtime was doing, and whether that is worth repeating.
func storeError(doing string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", doing, err)
	for _, passing := range []error{kv.ErrUnavailable, kv.ErrOutcomeUnknown, kv.ErrFenced, kv.ErrSessionEnded, kv.ErrLeased} {
		if errors.Is(err, passing) {
			return err
		}
	}
	return Permanent(err)
}
