package owner

import (
	"context"
	"sync"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// A copy is within reach if it gets to where the store just was in minReach.
// Each miss doubles that up to maxReach, so that a busy machine gets there too.
const (
	minReach = 20 * time.Millisecond
	maxReach = time.Second
)

// duty is one goroutine that does what one slot asks of the instance.
//
// Its waits end when its order changes. Its commands run on, for as long as the
// membership does, so that it always knows whether it holds the lease.
type duty struct {
	m    *membership
	span kv.Span
	done chan struct{}

	// Only the membership's goroutine changes these. stands ends when order is replaced.
	mu      sync.Mutex
	order   order
	stands  context.Context
	replace context.CancelFunc

	// Only the duty's goroutine touches the rest.
	copy *replica.Part
	// warmed is the order under which the copy was found within reach, if it is marked so.
	warmed order
	lease  *client.Lease
	// tenure is nil unless lease is being served.
	tenure *tenure
	// handedTo has been given the lease, and is not yet the Owner.
	handedTo kv.SessionID
}

func newDuty(m *membership, span kv.Span, o order) *duty {
	d := &duty{m: m, span: span, done: make(chan struct{}), order: o}
	d.stands, d.replace = context.WithCancel(m.ctx)
	return d
}

// instruct gives the duty an order. The zero one is its last.
func (d *duty) instruct(o order) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if o == d.order {
		return
	}
	d.replace()
	if d.order = o; o.role != uninvolved {
		d.stands, d.replace = context.WithCancel(d.m.ctx)
	}
}

func (d *duty) current() (context.Context, order) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stands, d.order
}

func (d *duty) finished() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// run begins once the earlier duties for its keys have finished.
func (d *duty) run(earlier []*duty) {
	defer close(d.done)
	for _, old := range earlier {
		<-old.done
	}
	var err error
	if d.copy, err = d.m.copies.Add(d.span); err != nil {
		d.m.end(err)
		return
	}
	defer d.copy.Close()
	for ctx, o := d.current(); o.role != uninvolved && d.m.ctx.Err() == nil; ctx, o = d.current() {
		err := d.step(ctx, o)
		if lost := context.Cause(d.m.session.Context()); lost != nil {
			d.m.cancel(lost)
		} else if err != nil && d.m.ctx.Err() == nil {
			d.fail(err)
			d.letGo(err.Error())
		}
	}
	why := "the group has given it to another instance, or cut it anew"
	if ended := context.Cause(d.m.ctx); ended != nil {
		why = ended.Error()
	}
	d.letGo(why)
	d.m.marks.withdraw(d.span, state.Warm, state.Handed)
}

// step does the next thing that o calls for, or waits until ctx ends. An error
// says that the range is better off elsewhere.
func (d *duty) step(ctx context.Context, o order) error {
	if d.handedTo != 0 && (o.role != asOwner || o.peer != d.handedTo) {
		d.handedTo = 0
		d.m.marks.withdraw(d.span, state.Handed)
	}
	switch penalty := d.m.penalties.left(d.span); {
	case d.lease != nil && o.role == asStandby:
		d.letGo("the group has given it to another instance")
	case d.lease != nil && o.warm:
		d.handOver(o.peer)
	case d.tenure != nil:
		return d.watch(ctx)
	case d.lease != nil:
		return d.begin(ctx)
	case penalty > 0:
		sleep(ctx, penalty)
	case d.handedTo != 0:
		<-ctx.Done()
	case o.role == asOwner || o.handed != kv.Fence{}:
		return d.obtain(ctx, o)
	case d.warmed != o:
		return d.warm(ctx, o)
	default:
		<-ctx.Done()
	}
	return nil
}

// warm marks the copy once it is within reach. A standby that becomes the Next
// has to show that anew, since it may have fallen behind long ago.
func (d *duty) warm(ctx context.Context, o order) error {
	if o.role == asNext {
		d.warmed = order{}
		d.m.marks.withdraw(d.span, state.Warm)
	}
	err := d.copy.Ready(ctx)
	for reach := minReach; err == nil; reach = min(2*reach, maxReach) {
		var latest kv.Result
		if latest, err = d.m.client.Read(ctx, kv.Txn{}); err != nil {
			break
		}
		began := time.Now()
		if err = d.copy.WaitFor(ctx, latest.LSN); err == nil && time.Since(began) <= reach {
			d.warmed = o
			d.m.marks.put(state.Mark{Kind: state.Warm, Span: d.span, LSN: latest.LSN, To: o.peer})
			return nil
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (d *duty) fail(reason error) {
	d.warmed = order{}
	pause := d.m.penalties.impose(d.span, reason)
	d.m.opts.Logger.Error("declining a range", "span", d.span, "for", pause, "reason", reason)
}
