package pipelines

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

const (
	// trapLimit is how long a trap waits, before another is tried.
	trapLimit = 5 * time.Second
	// A pause lasts from minPause until the standby has stored a checkpoint, or
	// until maxPause: a copy that sleeps in a SQLite transaction blocks its successor.
	minPause = ttl + ttl/4
	maxPause = 4 * ttl
	// maxRest bounds the time between a pipeline's return and the next trap.
	maxRest = 2 * barrierInterval
)

var errNotReached = errors.New("no copy reached the step")

// strike is a trap that sprang.
type strike struct {
	trap
	Pipeline string `json:"pipeline"`
	// Overtaken says that the other copy stored a checkpoint while this one slept.
	Overtaken bool `json:"overtaken,omitempty"`
	// Resumed says that the pipeline stored a checkpoint before the next strike.
	Resumed bool `json:"resumed,omitempty"`
}

func allTraps() (all []trap) {
	for _, s := range slices.Concat(runningSteps, recoverySteps) {
		all = append(all, trap{s, kill}, trap{s, pause})
	}
	return all
}

// deck deals traps so that a short run tries each on some pipeline, and a long
// one tries each on all.
type deck struct {
	mu    sync.Mutex
	dealt map[trap]int
}

// deal returns a trap that has struck this pipeline least, and all pipelines least.
func (d *deck) deal(random *rand.Rand, past []strike) trap {
	own := map[trap]int{}
	for _, s := range past {
		own[s.trap]++
	}
	all := allTraps()
	random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	d.mu.Lock()
	defer d.mu.Unlock()
	t := slices.MinFunc(all, func(a, b trap) int { return cmp.Or(own[a]-own[b], d.dealt[a]-d.dealt[b]) })
	d.dealt[t]++
	return t
}

func (d *deck) takeBack(t trap) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.dealt[t]--
}

// torment strikes one pipeline again and again.
func (w *pipelines) torment(ctx context.Context, process int, p *pair) error {
	random := w.env.Rand(process)
	for workload.Sleep(ctx, time.Duration(random.Int64N(int64(maxRest)))) {
		t := w.deck.deal(random, p.seen.Strikes)
		op, err := w.strikes.Do(process, string(t.Action), strike{trap: t, Pipeline: p.Name}, func(s *strike) error { return p.strike(ctx, s) })
		switch {
		case errors.Is(err, errNotReached):
			w.deck.takeBack(t)
		case err != nil:
			return fmt.Errorf("%s: %w", p.Name, err)
		default:
			p.seen.Strikes = append(p.seen.Strikes, op.Data)
		}
		if err := p.revive(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) strike(ctx context.Context, s *strike) error {
	if err := p.arm(s.trap); err != nil {
		return err
	}
	if slices.Contains(recoverySteps, s.Step) {
		if err := os.WriteFile(filepath.Join(p.Dir, loseReply), nil, 0o600); err != nil {
			return err
		}
	}
	waiting, cancel := context.WithTimeout(ctx, trapLimit)
	defer cancel()
	victim, err := p.await(waiting)
	if victim == noCopy {
		return cmp.Or(err, errNotReached)
	}
	if s.Action == kill {
		err = p.replace(victim)
	} else {
		s.Overtaken, err = p.outsleep(ctx, victim)
	}
	if s.Resumed = s.Overtaken; err != nil || s.Resumed {
		return err
	}
	survivor, err := p.reach(ctx, trap{afterOutputCheckpointed, tell}, trapLimit)
	s.Resumed = survivor != noCopy
	return err
}

func (p *pair) replace(victim int) error {
	select {
	case <-p.copies[victim].Done():
		return p.start(victim)
	case <-time.After(drainLimit):
		return errors.New("a copy outlived its SIGKILL")
	}
}

// outsleep continues a copy that has paused itself, once its lease has run out.
func (p *pair) outsleep(ctx context.Context, victim int) (overtaken bool, err error) {
	due := time.After(minPause)
	other, err := p.reach(ctx, trap{afterOutputCheckpointed, tell}, maxPause)
	if other == victim {
		err = errors.New("a copy ran on after its SIGSTOP")
	}
	<-due
	return other == 1-victim, errors.Join(err, p.copies[victim].Signal(syscall.SIGCONT))
}
