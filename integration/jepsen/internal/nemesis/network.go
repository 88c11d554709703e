package nemesis

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
)

// The longer delays make a round trip outlast the election timeout.
const (
	minDelay = 20 * time.Millisecond
	maxDelay = 250 * time.Millisecond
)

// cut stops one group of nodes from calling another.
type cut struct{ from, to []*testbed.Node }

func (t *turn) partition(ctx context.Context) error {
	order, size := t.targets(ctx), t.minority()
	few, many := order[:size], slices.Concat(order[size:], t.spares)
	t.describe("%s cut off from %s", t.names(few...), t.names(order[size:]...))
	return t.block(cut{few, many}, cut{many, few})
}

func (t *turn) oneWay(ctx context.Context) error {
	order, size := t.targets(ctx), t.minority()
	c := cut{order[:size], order[size:]}
	if t.rand.IntN(2) == 0 {
		c.from, c.to = c.to, c.from
	}
	t.describe("no call from %s reached %s", t.names(c.from...), t.names(c.to...))
	return t.block(c)
}

// bridge leaves two majorities, which share one member.
func (t *turn) bridge(ctx context.Context) error {
	order := t.targets(ctx)
	middle := len(order) / 2
	left, right := order[:middle], order[middle+1:]
	t.describe("only %s reached both %s and %s", t.names(order[middle]), t.names(left...), t.names(right...))
	return t.block(cut{left, right}, cut{right, left})
}

func (t *turn) block(cuts ...cut) error {
	err := t.counting("%d packets were dropped", t.bed.Dropped, func() (err error) {
		for _, c := range cuts {
			for _, from := range c.from {
				err = errors.Join(err, each(c.to, func(to *testbed.Node) error { return t.bed.Block(from, to) }))
			}
		}
		t.hold()
		return err
	})
	return errors.Join(err, t.bed.Heal())
}

func (t *turn) delay(ctx context.Context) error {
	victims, by := t.targets(ctx)[:1+t.rand.IntN(t.majority())], between(t.rand, minDelay, maxDelay).Round(time.Millisecond)
	t.describe("delayed the traffic of %s by %v", t.names(victims...), by)
	return t.impair(victims, "%d bytes were held back", (*testbed.Node).Delayed, func(n *testbed.Node) { n.Delay(by) })
}

func (t *turn) dropReplies(ctx context.Context) error {
	victims := t.targets(ctx)[:t.majority()]
	t.describe("dropped the replies of %s to clients", t.names(victims...))
	return t.impair(victims, "%d bytes of replies were dropped", (*testbed.Node).DroppedReplies, (*testbed.Node).DropReplies)
}

func (t *turn) impair(victims []*testbed.Node, what string, counter func(*testbed.Node) uint64, begin func(*testbed.Node)) error {
	count := func() (sum uint64, _ error) {
		for _, n := range victims {
			sum += counter(n)
		}
		return sum, nil
	}
	defer func() {
		for _, n := range victims {
			n.Mend()
		}
	}()
	return t.counting(what, count, func() error {
		for _, n := range victims {
			begin(n)
		}
		t.hold()
		return nil
	})
}
