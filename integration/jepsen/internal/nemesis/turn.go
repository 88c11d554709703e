package nemesis

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
)

const (
	// patience is how much longer a fault is held for want of evidence, which a
	// fault of another track may be hiding.
	patience = 15 * time.Second
	// leaderOdds is the share of faults that are aimed at the leader.
	leaderOdds     = 0.75
	upkeepInterval = 400 * time.Millisecond
)

// turn is one blow under way.
type turn struct {
	*Cluster
	nemesis   *Nemesis
	rand      *rand.Rand
	length    time.Duration
	loadEnded <-chan struct{}
	// leader is who led when the targets were chosen, if anyone did.
	leader *testbed.Node
	record history.Fault
}

// targets returns the members in the order in which to strike them.
func (t *turn) targets(ctx context.Context) []*testbed.Node {
	order, aimed := shuffled(t.rand, t.members), t.rand.Float64() < leaderOdds
	status, _ := t.status(ctx) // without one, nobody is known to lead
	if i := slices.IndexFunc(order, func(n *testbed.Node) bool { return n.Name == status.Leader }); i >= 0 {
		if t.leader = order[i]; aimed {
			order[0], order[i] = order[i], order[0]
		}
	}
	t.record.Start = t.nemesis.Recorder.Now()
	return order
}

func (t *turn) majority() int { return len(t.members)/2 + 1 }

// minority returns the size of a random minority.
func (t *turn) minority() int { return 1 + t.rand.IntN(len(t.members)-t.majority()) }

// names lists nodes for the record.
func (t *turn) names(nodes ...*testbed.Node) string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		if names[i] = n.Name; n == t.leader {
			names[i] += " (leader)"
		}
	}
	return strings.Join(names, ", ")
}

func (t *turn) describe(format string, args ...any) { t.record.Detail = fmt.Sprintf(format, args...) }

func (t *turn) witness(format string, args ...any) { t.record.Evidence = fmt.Sprintf(format, args...) }

// hold lets the fault last for its time.
func (t *turn) hold() { rest(t.length, t.loadEnded) }

// holdDoing is hold for a fault that must be kept up, by calling act now and then.
func (t *turn) holdDoing(act func() error) error {
	for began := time.Now(); time.Since(began) < t.length; {
		if err := act(); err != nil || !rest(upkeepInterval, t.loadEnded) {
			return err
		}
	}
	return nil
}

// seek calls look until that has witnessed something, or patience or the load ends.
func (t *turn) seek(look func() error) error {
	for end := time.Now().Add(patience); ; {
		if err := look(); err != nil || t.record.Evidence != "" {
			return err
		}
		if time.Now().After(end) || !rest(pollInterval, t.loadEnded) {
			return nil
		}
	}
}

// counting makes a fault whose evidence is that a counter rises. What has one
// verb, for the rise.
func (t *turn) counting(what string, count func() (uint64, error), act func() error) error {
	before, err := count()
	if err != nil {
		return err
	}
	if err := act(); err != nil {
		return err
	}
	return t.seek(func() error {
		now, err := count()
		if now > before {
			t.witness(what, now-before)
		}
		return err
	})
}

// each acts on every node, whatever happens to the others.
func each(nodes []*testbed.Node, act func(*testbed.Node) error) (err error) {
	for _, n := range nodes {
		err = errors.Join(err, act(n))
	}
	return err
}
