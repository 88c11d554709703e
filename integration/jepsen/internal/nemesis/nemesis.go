package nemesis

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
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
	// Splits and trims need a working cluster, so a round that waited for them
	// would be long. They go on beside the rounds.
	stop := make(chan struct{})
	beside := make(chan error)
	go func() {
		beside <- n.playAll(ctx, newSchedule(n.Seed, n.Faults, ranges, horizons), stop, func(context.Context) error { return nil })
	}()
	// A whole cluster is what allows the next round to destroy a voter's data.
	err := n.playAll(ctx, newSchedule(n.Seed, n.Faults, machines, network), loadEnded, n.Cluster.awaitWhole)
	if err == nil {
		<-loadEnded
	}
	close(stop)
	return errors.Join(err, <-beside)
}

// playAll has every round end with settle.
func (n *Nemesis) playAll(ctx context.Context, s *schedule, end <-chan struct{}, settle func(context.Context) error) error {
	for r := s.next(); len(r.blows) > 0 && rest(r.quiet, end); r = s.next() {
		ctx, cancel := context.WithTimeout(ctx, RecoveryLimit)
		err := n.play(ctx, r, end)
		if err == nil {
			err = settle(ctx)
		}
		cancel()
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *Nemesis) play(ctx context.Context, r round, loadEnded <-chan struct{}) error {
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
	return errors.Join(errs...)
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
