package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	leaderKills     = 7
	rollingRestarts = 3
	// A put starts every writeInterval, whether or not the last has ended.
	writeInterval = 5 * time.Millisecond
	// probedKeys is how many keys those puts go round.
	probedKeys = 1000
	// writeTimeout outlasts any election, so a put fails only if its client gives up.
	writeTimeout = 4 * time.Second
	// steadyTime is how long writes flow before each disturbance.
	steadyTime = 500 * time.Millisecond
)

// failover measures the pause in writes when the leader is killed, and when every
// member in turn is stopped with SIGTERM and started.
func failover(ctx context.Context, b *bench, r *report) error {
	ours, err := b.disturb(ctx, b.ours())
	if err != nil {
		return err
	}
	theirs, err := b.disturb(ctx, etcd{})
	if err != nil {
		return err
	}
	killed := r.add("pause when the leader is killed", "ms", ours.kills.pauses, theirs.kills.pauses)
	r.add("longest pause of a rolling restart", "ms", ours.rolls.pauses, theirs.rolls.pauses)
	r.note("Failed puts in the kills: rangestore %.0f, etcd %.0f. In the rolling restarts: %.0f and %.0f.",
		ours.kills.failed, theirs.kills.failed, ours.rolls.failed, theirs.rolls.failed)
	r.atMost("pause when the leader is killed, over etcd", killed.Ratio, 1)
	r.atMost("pause of a rolling restart in ms", ours.rolls.pauses.median(), 200)
	r.atMost("failed puts in the rolling restarts", ours.rolls.failed, 0)
	return nil
}

// outage is what one kind of disturbance did to writes.
type outage struct {
	pauses samples
	failed float64
}

type outages struct{ kills, rolls outage }

func (b *bench) disturb(ctx context.Context, s stack) (o outages, err error) {
	c, err := b.startCluster(ctx, s, nil)
	if err != nil {
		return o, err
	}
	err = c.using(c.members, func(client conn) error {
		b.progress.Printf("killing %s's leaders", s.name())
		for range b.scaled(leaderKills, 1) {
			leader, _, err := c.roles(ctx)
			if err != nil {
				return err
			}
			if err := o.kills.measure(ctx, client, leader.process.Kill); err != nil {
				return err
			}
			if _, err := c.timeStart(ctx, leader); err != nil {
				return err
			}
		}
		b.progress.Printf("restarting %s's members in turn", s.name())
		for range b.scaled(rollingRestarts, 1) {
			if err := o.rolls.measure(ctx, client, func() error { return c.roll(ctx) }); err != nil {
				return err
			}
		}
		return nil
	})
	return o, errors.Join(err, c.kill())
}

// roll restarts every member, the leader first, each once the last is ready again.
func (c *cluster) roll(ctx context.Context) error {
	leader, others, err := c.roles(ctx)
	if err != nil {
		return err
	}
	for _, m := range slices.Insert(others, 0, leader) {
		if err := c.stop(ctx, m); err != nil {
			return err
		}
		if _, err := c.timeStart(ctx, m); err != nil {
			return err
		}
		if err := sleep(ctx, steadyTime); err != nil {
			return err
		}
	}
	return nil
}

// measure writes throughout a disturbance, and notes the longest time between two
// acknowledgements, until a put that began after it has succeeded.
func (o *outage) measure(ctx context.Context, client putter, disturbance func() error) error {
	w := &writers{client: client}
	writing, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { w.run(writing) })
	defer running.Wait()
	defer stop()

	if err := errors.Join(w.awaitSuccess(ctx), sleep(ctx, steadyTime)); err != nil {
		return err
	}
	w.reset()
	if err := disturbance(); err != nil {
		return err
	}
	if err := w.awaitSuccess(ctx); err != nil {
		return err
	}
	w.finish()
	stop()
	running.Wait()
	o.pauses, o.failed = append(o.pauses, milliseconds(w.pause)), o.failed+float64(w.failed)
	return nil
}

type putter interface {
	put(ctx context.Context, key, value []byte) error
}

// writers put at a fixed rate. Callers that each waited for their last put would
// measure how long a client waits for a lost one, and not when the cluster is back.
type writers struct {
	client putter

	mu        sync.Mutex
	newest    time.Time // when the latest put to succeed began
	acked     time.Time // when a put last succeeded
	pause     time.Duration
	failed    int
	recovered bool
}

// run returns once ctx has ended and every put has run its course.
func (w *writers) run(ctx context.Context) {
	d := dataset{keys: probedKeys, valueSize: smallValue}
	var puts sync.WaitGroup
	defer puts.Wait()
	for i := 0; sleep(ctx, writeInterval) == nil; i++ {
		puts.Go(func() { w.put(context.WithoutCancel(ctx), d.key(i%d.keys), d.value(i%d.keys, 0)) })
	}
}

func (w *writers) put(ctx context.Context, key, value []byte) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	began := time.Now()
	err := w.client.put(ctx, key, value)
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failed++
		return
	}
	if !w.recovered {
		w.pause, w.acked = max(w.pause, time.Since(w.acked)), time.Now()
	}
	if began.After(w.newest) {
		w.newest = began
	}
}

// reset forgets what came before a disturbance.
func (w *writers) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pause, w.failed = 0, 0
}

// finish stops timing, so that stragglers after the last put do not count as a pause.
func (w *writers) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.recovered = true
}

// awaitSuccess waits for the success of a put that begins from now on.
func (w *writers) awaitSuccess(ctx context.Context) error {
	since := time.Now()
	return await(ctx, func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.newest.Before(since) {
			return fmt.Errorf("no put has succeeded for %v", time.Since(since))
		}
		return nil
	})
}
