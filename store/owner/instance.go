package owner

import (
	"context"
	"errors"

	"github.com/rangestore/rangestore/store/client"
)

// Instance is one member of a group.
type Instance struct{}

// Join makes this process an instance of a group.
func Join(_ context.Context, _ *client.Client, opts Options, _ func(ctx context.Context, r *Range) error) (*Instance, error) {
	if _, err := opts.checked(); err != nil {
		return nil, err
	}
	return nil, errors.ErrUnsupported
}

// Leave hands the instance's ranges over, and then closes it.
func (i *Instance) Leave(context.Context) error { return errors.ErrUnsupported }

// Close ends the instance at once.
func (i *Instance) Close() error { return errors.ErrUnsupported }

// Done is closed once the instance has ended.
func (i *Instance) Done() <-chan struct{} { return nil }

// Err says why Done is closed.
func (i *Instance) Err() error { return errors.ErrUnsupported }

// Local returns the Range that this instance serves key in.
func (i *Instance) Local([]byte) (*Range, bool) { return nil, false }
