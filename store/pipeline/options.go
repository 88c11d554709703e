package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
)

const (
	defaultBarrierInterval = time.Second
	defaultTTL             = 10 * time.Second
)

// Options describes a pipeline.
type Options struct {
	// Name says which stored state to resume. Copies with one name take turns.
	Name string
	// Inputs and Outputs are by name, with at least one of each. Every item goes
	// to every output. The names are fixed by the first checkpoint.
	Inputs  map[string]Input
	Outputs map[string]Output
	// Transform, if set, replaces the Changes of each item that has any. It sees an
	// item again after a recovery, and should give the same answer.
	Transform func(ctx context.Context, item Item) ([]Change, error)
	// Description is shown by [List]. Keep passwords out of it.
	Description string
	// BarrierInterval is the time between barriers while changes flow. Without
	// changes it is 30 times as long. Zero means 1 second.
	BarrierInterval time.Duration
	// TTL is how long a crashed copy keeps a standby waiting. Zero means 10 seconds.
	TTL time.Duration
	// Logger hears of takeovers and of errors that are retried. Nil is silent.
	Logger hclog.Logger
}

// complete fills in the defaults and checks the result.
func (o *Options) complete() error {
	o.BarrierInterval = cmp.Or(o.BarrierInterval, defaultBarrierInterval)
	o.TTL = cmp.Or(o.TTL, defaultTTL)
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	o.Logger = o.Logger.With("pipeline", o.Name)
	switch {
	case o.BarrierInterval < 0:
		return fmt.Errorf("%w: the barrier interval is %v, and must not be negative", kv.ErrInvalid, o.BarrierInterval)
	case o.TTL < kv.MinSessionTTL || o.TTL > kv.MaxSessionTTL:
		return fmt.Errorf("%w: the TTL is %v, and must be from %v to %v", kv.ErrInvalid, o.TTL, kv.MinSessionTTL, kv.MaxSessionTTL)
	case len(o.Description) > kv.MaxMetadataSize:
		return fmt.Errorf("%w: the description has %d bytes, and may have %d", kv.ErrLimit, len(o.Description), kv.MaxMetadataSize)
	}
	return errors.Join(reserved.CheckName(o.Name), checkPlugins("input", o.Inputs), checkPlugins("output", o.Outputs))
}

func checkPlugins[P Plugin](kind string, plugins map[string]P) error {
	if len(plugins) == 0 {
		return fmt.Errorf("%w: a pipeline needs an %s", kv.ErrInvalid, kind)
	}
	for name, p := range plugins {
		if err := reserved.CheckName(name); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		} else if Plugin(p) == nil {
			return fmt.Errorf("%w: %s %q is nil", kv.ErrInvalid, kind, name)
		}
	}
	return nil
}
