package nemesis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/history"
)

// RecoveryLimit bounds a round, from its first fault until the cluster is whole
// again. A round takes seconds, but the machine may be busy.
const RecoveryLimit = 90 * time.Second

// Nemesis strikes a cluster with faults.
type Nemesis struct {
	Cluster *Cluster
	Faults  []Fault
	Seed    uint64
	// Prefixes are where reshape looks for keys to split at.
	Prefixes []string
	// Untouched are the prefixes whose ranges reshape must leave as they are.
	Untouched []string
	Recorder  *history.Recorder
	Log       *slog.Logger
}

// Run plays rounds of faults until loadEnded is closed, and then undoes the last.
// It stops early, with an error, if a fault cannot be made or undone, or if the
// cluster does not recover from a round.
func (n *Nemesis) Run(ctx context.Context, loadEnded <-chan struct{}) error {
	for s := newSchedule(n.Seed, n.Faults); len(n.Faults) > 0; {
		r := s.next()
		if !rest(r.quiet, loadEnded) {
			break
		}
		if err := n.play(ctx, r, loadEnded); err != nil {
			return err
		}
	}
	return nil
}

// play ends with a whole cluster. That is what allows the next round to destroy
// a voter's data: all the others have theirs.
func (n *Nemesis) play(ctx context.Context, r round, loadEnded <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, RecoveryLimit)
	defer cancel()
	var striking sync.WaitGroup
	errs := make([]error, len(r.blows))
	for i, b := range r.blows {
		striking.Go(func() {
			if rest(b.after, loadEnded) {
				errs[i] = n.strike(ctx, b, loadEnded)
			}
		})
	}
	striking.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return n.Cluster.awaitWhole(ctx)
}

func (n *Nemesis) strike(ctx context.Context, b blow, loadEnded <-chan struct{}) error {
	t := &turn{
		Cluster: n.Cluster, nemesis: n, rand: newRand(b.seed), length: b.hold, loadEnded: loadEnded,
		record: history.Fault{Name: b.fault.Name, Start: n.Recorder.Now()},
	}
	err := b.fault.strike(t, ctx)
	t.record.End = n.Recorder.Now()
	n.Recorder.AddFault(t.record)
	n.Log.Info(t.record.Name, "from", t.record.Start.Round(time.Millisecond), "to", t.record.End.Round(time.Millisecond),
		"detail", t.record.Detail, "evidence", t.record.Evidence)
	if err != nil {
		return fmt.Errorf("%s (%s): %w", t.record.Name, t.record.Detail, err)
	}
	return nil
}

// rest waits for d, and reports whether stop is still open.
func rest(d time.Duration, stop <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-stop:
	}
	select {
	case <-stop:
		return false
	default:
		return true
	}
}
