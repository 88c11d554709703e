package owner

import (
	"cmp"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
)

const (
	defaultTTL         = 10 * time.Second
	defaultStopTimeout = 5 * time.Second
	defaultKeep        = time.Minute
	defaultGrace       = 3 * time.Second
)

// Options configures [Join].
type Options struct {
	// Group names the group. The first instance to join defines it by Span,
	// Ranges, Standby and SplitSize, and one that differs in them is refused.
	Group string
	// Span is the keys that the group owns. It must not overlap another group's.
	Span kv.Span
	// Ranges is how many ranges Span is cut into at first. It must be positive.
	Ranges int
	// Standby has a second instance keep a copy of each range, to take it over
	// after a crash. Without it, the new owner has to fill one first.
	Standby bool
	// SplitSize, if not zero, is the size in bytes past which a range is split.
	SplitSize int64

	// Name is what the group and its operators call this instance. It must be
	// unique in the group, and should outlive a restart.
	Name string
	// Address is what a [Table] shows for this instance. It may be empty.
	Address string
	// Dir holds the copies of the instance's ranges, so that it gets them back
	// after a restart and is sent only what they missed. Empty keeps them in memory.
	Dir string
	// TTL is how long a crashed instance keeps its ranges. Zero means 10 seconds.
	TTL time.Duration
	// StopTimeout is how long a range waits for its writes in flight and its
	// function before it moves on without them. Zero means 5 seconds.
	StopTimeout time.Duration
	// WarmTimeout is how long a successor may take to catch up before this
	// instance, when it plans, passes it over. Zero means 30 seconds.
	WarmTimeout time.Duration
	// Logger hears of failed functions, lost sessions and moves. Nil is silent.
	Logger hclog.Logger

	// Tests shorten these: how long a copy outlasts its use, how often the planner
	// looks at sizes, and how long an election may put off a session's expiry.
	keep, sizeInterval, grace time.Duration
}

// checked returns the options with their defaults, sharing no bytes with o.
func (o Options) checked() (Options, error) {
	o.Span = convert.Span(convert.SpanPB(o.Span)).Clip()
	o.TTL = cmp.Or(o.TTL, defaultTTL)
	o.StopTimeout = cmp.Or(o.StopTimeout, defaultStopTimeout)
	o.keep, o.grace = cmp.Or(o.keep, defaultKeep), cmp.Or(o.grace, defaultGrace)
	if o.Logger == nil {
		o.Logger = hclog.NewNullLogger()
	}
	if problem := o.problem(); problem != "" {
		return o, fmt.Errorf("%w: %s", kv.ErrInvalid, problem)
	}
	return o, cmp.Or(reserved.CheckName(o.Group), reserved.CheckName(o.Name))
}

func (o Options) problem() string {
	switch {
	case o.Group == "":
		return "the group has no name"
	case o.Name == "":
		return "the instance has no name"
	case !utf8.ValidString(o.Address):
		return fmt.Sprintf("the address %.64q is not UTF-8", o.Address)
	case len(o.Address) > kv.MaxMetadataSize:
		return fmt.Sprintf("the address has %d bytes, and the most is %d", len(o.Address), kv.MaxMetadataSize)
	case !o.Span.Overlaps(o.Span):
		return fmt.Sprintf("the span %v holds no key", o.Span)
	case o.Ranges < 1 || o.Ranges > kv.MaxRanges:
		return fmt.Sprintf("Ranges is %d, and must be from 1 to %d", o.Ranges, kv.MaxRanges)
	case o.SplitSize < 0:
		return fmt.Sprintf("SplitSize %d is negative", o.SplitSize)
	case o.TTL < kv.MinSessionTTL || o.TTL > kv.MaxSessionTTL:
		return fmt.Sprintf("the TTL is %v, and must be from %v to %v", o.TTL, kv.MinSessionTTL, kv.MaxSessionTTL)
	case o.StopTimeout < 0:
		return fmt.Sprintf("StopTimeout %v is negative", o.StopTimeout)
	case o.WarmTimeout < 0:
		return fmt.Sprintf("WarmTimeout %v is negative", o.WarmTimeout)
	}
	return ""
}
