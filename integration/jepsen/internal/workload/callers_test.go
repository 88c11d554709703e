package workload

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestDriveLetsCallsDrainAndThenEndsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const load = time.Minute
		ctx, cancel := context.WithTimeout(t.Context(), load)
		defer cancel()
		start := time.Now()
		var steps [2]int
		short := Deadlines{50 * time.Millisecond, 150 * time.Millisecond, 400 * time.Millisecond}
		callers := []Caller{{Process: 0, Pause: time.Second, Deadlines: short}, {Process: 1, Deadlines: Deadlines{time.Hour}}}
		new(Env).Drive(ctx, callers, func(ctx context.Context, c *Caller) {
			steps[c.Process]++
			<-ctx.Done()
		})
		if took := time.Since(start); took != load+drainTime {
			t.Errorf("took %v, want %v", took, load+drainTime)
		}
		if steps[0] < 35 || steps[0] > 65 || steps[1] != 1 {
			t.Errorf("the callers made %v steps, want about 50 and 1", steps)
		}
	})
}

func TestRetryGivesUpWithTheLastError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*attemptTime)
		defer cancel()
		refused, attempts := errors.New("refused"), 0
		err := Retry(ctx, func(ctx context.Context) error {
			attempts++
			<-ctx.Done()
			return refused
		})
		if !errors.Is(err, refused) || attempts != 2 {
			t.Errorf("got %v after %d attempts, want %v after 2", err, attempts, refused)
		}
	})
}
