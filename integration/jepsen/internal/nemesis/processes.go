package nemesis

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
)

const (
	// shortLog holds well under a second of the load, so nearly every fault that
	// keeps a member away ends in a transfer.
	shortLog = "32KiB"
	// fillerSize is more than shortLog, for loads that write little.
	fillerSize = 48 << 10
	// logGrace is how long a leader keeps its log for a member that fell silent.
	logGrace = 3 * time.Second
)

func (t *turn) killOne(ctx context.Context) error { return t.kill(t.targets(ctx)[:1]) }

func (t *turn) killMajority(ctx context.Context) error { return t.kill(t.targets(ctx)[:t.majority()]) }

func (t *turn) killAll(ctx context.Context) error { return t.kill(t.targets(ctx)) }

func (t *turn) kill(victims []*testbed.Node) error {
	t.describe("SIGKILL to %s", t.names(victims...))
	running := slices.DeleteFunc(slices.Clone(victims), func(n *testbed.Node) bool { return !n.Running() })
	if err := each(victims, (*testbed.Node).Kill); err != nil {
		return err
	}
	if len(running) > 0 && !slices.ContainsFunc(running, (*testbed.Node).Running) {
		t.witness("%d of %d processes died", len(running), len(t.members))
	}
	t.hold()
	return each(victims, (*testbed.Node).Start)
}

func (t *turn) pause(ctx context.Context) (err error) {
	victim := t.targets(ctx)[0]
	t.describe("SIGSTOP to %s", t.names(victim))
	if err := victim.Pause(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, victim.Resume()) }()
	asking, cancel := context.WithTimeout(ctx, t.length)
	defer cancel()
	if _, err := statusOf(asking, victim); err != nil && asking.Err() != nil && victim.Running() {
		t.witness("%s lived, and answered nothing for %v", victim.Name, t.length.Round(time.Millisecond))
	}
	return nil
}

// restartInTurn stops each member as an upgrade would, and waits until it is back.
func (t *turn) restartInTurn(ctx context.Context) error {
	order := t.targets(ctx)
	t.describe("SIGTERM and a restart for %s", t.names(order...))
	for i, n := range order {
		if err := errors.Join(n.Terminate(), n.Start()); err != nil {
			return err
		}
		if err := n.Ready(ctx); err != nil {
			return err
		}
		t.witness("%d of %d processes exited cleanly and came back", i+1, len(order))
		if !rest(upkeepInterval, t.loadEnded) {
			break
		}
	}
	return nil
}

// outrunLog keeps a member away until the others' logs have been cut past it.
func (t *turn) outrunLog(ctx context.Context) error {
	victim := t.targets(ctx)[0]
	t.describe("%s was down while the log of %s moved on", t.names(victim), shortLog)
	transfers := func() (uint64, error) { return logged("installed a transfer", victim) }
	return t.counting("it installed %d transfers", transfers, func() error {
		if err := victim.Kill(); err != nil {
			return err
		}
		t.length += logGrace
		err := t.holdDoing(func() error {
			_, err := t.client.Put(ctx, []byte(ownPrefix+"filler"), make([]byte, fillerSize))
			return err
		})
		return errors.Join(err, victim.Start())
	})
}
