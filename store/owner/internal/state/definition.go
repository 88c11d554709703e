package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/claim"
	"github.com/rangestore/rangestore/store/owner/internal/ids"
)

// version covers every record of a group, and the protocol.
const version = 1

// spareRanges are left for what a group cuts besides its slots: the plan's lease,
// and the neighbours of its span.
const spareRanges = 8

// Definition is what the instances of a group must agree on.
type Definition struct {
	// Version is filled in by [Define].
	Version   int     `json:"version"`
	Span      kv.Span `json:"span"`
	Ranges    int     `json:"ranges"`
	Standby   bool    `json:"standby,omitempty"`
	SplitSize int64   `json:"split_size,omitempty"`
}

func decodeDefinition(item kv.Item) (*Definition, error) {
	var d Definition
	err := decode(item, &d)
	if d.Version > version {
		err = fmt.Errorf("%w: group %q has format %d, and this build knows %d",
			kv.ErrVersion, reserved.NameOf(reserved.Group, item.Key), d.Version, version)
	}
	return &d, err
}

// Lookup returns a group's definition, or [kv.ErrNotFound].
func Lookup(ctx context.Context, c *client.Client, k Keys) (Definition, error) {
	if err := reserved.CheckName(string(k)); err != nil {
		return Definition{}, err
	}
	item, err := c.Get(reserved.Allow(ctx), k.Definition())
	if errors.Is(err, kv.ErrNotFound) {
		err = noGroup(k)
	}
	if err != nil {
		return Definition{}, err
	}
	d, err := decodeDefinition(item)
	return *d, err
}

func noGroup(k Keys) error { return fmt.Errorf("%w: there is no group %q", kv.ErrNotFound, k) }

// Define creates a group unless it exists. It fails with [kv.ErrInvalid] if the
// group is defined otherwise, or would overlap another, and with [kv.ErrLimit] if
// its ranges would not fit in the store.
func Define(ctx context.Context, c *client.Client, k Keys, d Definition) error {
	d.Version, d.Span = version, d.Span.Clip()
	for { // again only after somebody has defined a group
		stored, err := Lookup(ctx, c, k)
		if err == nil {
			return stored.admit(k, d)
		} else if !errors.Is(err, kv.ErrNotFound) {
			return err
		}
		if err := d.check(k); err != nil {
			return err
		}
		if room, err := Room(ctx, c, d.Span); err != nil {
			return err
		} else if d.Ranges > room {
			return fmt.Errorf("%w: Ranges is %d, and the store has room for %d", kv.ErrLimit, d.Ranges, room)
		}
		txn, err := claim.Prepare(ctx, c, string(k), d.Span)
		if err != nil {
			return err
		}
		txn.If = append(txn.If, kv.Absent(k.Definition()))
		txn.Then = append(txn.Then, put(k.Definition(), d, 0))
		if result, err := c.Txn(reserved.Allow(ctx), txn); err != nil || result.Succeeded {
			return err
		}
	}
}

// Room returns how many ranges a group's span can have, as far as the client's
// token can see.
func Room(ctx context.Context, c *client.Client, span kv.Span) (int, error) {
	ranges, err := c.Ranges(ctx, kv.Span{})
	if err != nil && !errors.Is(err, kv.ErrDenied) {
		return 0, err
	}
	others := slices.DeleteFunc(ranges, func(other kv.Range) bool { return other.Span.Overlaps(span) })
	return max(kv.MaxRanges-len(others)-spareRanges, 0), nil
}

func (d Definition) check(k Keys) error {
	spans, err := ids.Even(d.Span, d.Ranges)
	for _, span := range spans {
		if len(span.Start) > k.MaxStart() {
			return fmt.Errorf("%w: a range would begin at a key of %d bytes, and the most is %d", kv.ErrLimit, len(span.Start), k.MaxStart())
		}
	}
	return err
}

func (d Definition) admit(k Keys, joiner Definition) error {
	var difference string
	switch {
	case !d.Span.Equal(joiner.Span):
		difference = fmt.Sprintf("the span %v, not %v", d.Span, joiner.Span)
	case d.Ranges != joiner.Ranges:
		difference = fmt.Sprintf("Ranges %d, not %d", d.Ranges, joiner.Ranges)
	case d.Standby != joiner.Standby:
		difference = fmt.Sprintf("Standby %t, not %t", d.Standby, joiner.Standby)
	case d.SplitSize != joiner.SplitSize:
		difference = fmt.Sprintf("SplitSize %d, not %d", d.SplitSize, joiner.SplitSize)
	default:
		return nil
	}
	return fmt.Errorf("%w: group %q is defined with %s", kv.ErrInvalid, k, difference)
}
