package pressure

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/history"
	"github.com/rangestore/rangestore/integration/jepsen/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	burstCalls = 200
	burstPause = 2 * time.Second
	// A flood is more calls than a client queues for one member. It is the second
	// burst, and then one of each floodEvery.
	floodCalls = 24_000
	floodEvery = 30
	// burstTime is short because the client retries a refusal while it has time.
	burstTime = 400 * time.Millisecond
)

// How a call of a burst ended.
const (
	acknowledged = 'a'
	unknown      = '?'
	overloaded   = 'o'
	unavailable  = 'u'
	// rejected is any error that does not invite a retry.
	rejected = 'x'
)

// burst is many puts at once, each to a key of its own. The history has it as one
// call, or it would drown all others.
type burst struct {
	Number int `json:"number"`
	// Endings has a letter for each put.
	Endings string `json:"endings"`
	// Rejection is the error of one that was rejected.
	Rejection string `json:"rejection,omitempty"`
}

func (p *pressure) burstPrefix() string { return p.env.Prefix() + "burst/" }

func burstKey(number, call int) string { return fmt.Sprintf("%d/%d", number, call) }

func (p *pressure) sendBursts(ctx context.Context) {
	for number := 0; workload.Sleep(ctx, min(burstPause, p.env.Duration/4)); number++ {
		calls := burstCalls
		if number%floodEvery == 1 {
			calls = floodCalls
		}
		_, _ = p.bursts.Do(burstProcess, "burst", burst{Number: number}, func(b *burst) error { return p.send(ctx, b, calls) })
	}
}

// send fails if no put was acknowledged.
func (p *pressure) send(ctx context.Context, b *burst, calls int) error {
	var (
		all     sync.WaitGroup
		errs    = make([]error, calls)
		start   = make(chan struct{})
		endings = make([]byte, calls)
	)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i := range calls {
		all.Go(func() {
			<-start
			_, errs[i] = p.clients.Roaming.Put(ctx, []byte(p.burstPrefix()+burstKey(b.Number, i)), nil)
		})
	}
	close(start)
	defer time.AfterFunc(burstTime, cancel).Stop()
	all.Wait()

	outcome := errs[0]
	for i, err := range errs {
		if endings[i] = ending(err); endings[i] == rejected {
			b.Rejection = err.Error()
		}
		if err == nil || outcome != nil && endings[i] == unknown {
			outcome = err
		}
	}
	b.Endings = string(endings)
	return outcome
}

func ending(err error) byte {
	switch {
	case err == nil:
		return acknowledged
	case history.OutcomeOf(err) == history.Unknown:
		return unknown
	case errors.Is(err, kv.ErrOverloaded):
		return overloaded
	case errors.Is(err, kv.ErrUnavailable):
		return unavailable
	}
	return rejected
}
