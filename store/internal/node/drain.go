package node

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/metrics"
)

const drainPoll = time.Millisecond

var errDraining = fmt.Errorf("%w: the member is shutting down", kv.ErrUnavailable)

// door counts the calls that a node owes an answer, and can be shut to new ones.
// A call is counted before it looks at shut, so Drain misses none.
type door struct {
	shut atomic.Bool
	owed atomic.Int64
}

// enter returns what to answer a call through, and whether the call is let in.
// An answer that is an error is counted, unless counters is nil.
func (d *door) enter(done func(*kvpb.Response), counters *metrics.Counters) (answer func(*kvpb.Response), admitted bool) {
	if d.shut.Load() {
		return done, false
	}
	d.owed.Add(1)
	return func(resp *kvpb.Response) {
		if resp.Error != nil && counters != nil {
			counters.CountError(resp.Error)
		}
		done(resp)
		d.owed.Add(-1)
	}, !d.shut.Load()
}

// Drain refuses all further calls as unavailable, and waits until those in
// flight are answered or ctx ends.
func (n *Node) Drain(ctx context.Context) {
	n.door.shut.Store(true)
	for n.door.owed.Load() > 0 && ctx.Err() == nil {
		time.Sleep(drainPoll)
	}
}
