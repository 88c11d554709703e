package owner

import (
	"slices"
	"time"

	"github.com/rangestore/rangestore/kv"
)

// Hurried returns o with all of its hidden waits set to interval.
func (o Options) Hurried(interval time.Duration) Options {
	o.keep, o.sizeInterval, o.grace = interval, interval, interval
	return o
}

// Keeps reports whether the instance has a copy of some of span.
func (i *Instance) Keeps(span kv.Span) bool {
	return slices.ContainsFunc(i.copies.Kept(), span.Overlaps)
}
