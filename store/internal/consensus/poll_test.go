package consensus

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestPollAsksFewVotersButCountsAMajority(t *testing.T) {
	const no, silent = -1, time.Second
	type delays = map[string]time.Duration
	synctest.Test(t, func(t *testing.T) {
		var p poll
		three, five := []string{"a", "b", "c"}, []string{"a", "b", "c", "d", "e"}
		for _, c := range []struct {
			name   string
			voters []string
			delays delays
			polls  int
			// Of the last poll:
			want  bool
			asked int64
			took  time.Duration
		}{
			{"at first all are asked", three, delays{"b": 1, "c": 2}, 1, true, 2, 1},
			{"then only the quickest", three, delays{"b": 1, "c": 2}, 1, true, 1, 1},
			{"it refuses", three, delays{"b": no, "c": 2}, 1, true, 2, 2},
			{"its successor is silent", three, delays{"b": 3, "c": silent}, 1, true, 2, pollPatience + 3},
			{"a quicker one is found", three, delays{"b": 3, "c": 1}, fullPollEvery + 1, true, 1, 1},
			{"all refuse", three, delays{"b": no, "c": no}, 1, false, 2, 0},
			{"two of five are too few", five, delays{"b": no, "c": 1, "d": no, "e": no}, 1, false, 4, 1},
			{"one that is no voter does not count itself", []string{"b", "c"}, delays{"b": no, "c": 1}, 1, false, 2, 1},
			{"alone", []string{"a"}, nil, 1, true, 0, 0},
		} {
			for left := c.polls; left > 0; left-- {
				var asked atomic.Int64
				var tasks sync.WaitGroup
				start := time.Now()
				got := p.majority("a", c.voters, func(id string) bool {
					asked.Add(1)
					time.Sleep(c.delays[id])
					return c.delays[id] != no
				}, func(f func()) bool { tasks.Go(f); return true })
				took := time.Since(start)
				tasks.Wait()
				if left == 1 && (got != c.want || asked.Load() != c.asked || took != c.took) {
					t.Errorf("%s: got %v after asking %d for %v", c.name, got, asked.Load(), took)
				}
			}
		}
	})
}
