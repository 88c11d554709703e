package pressure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	burstCalls = 200
	burstPause = 2 * time.Second
	burstTime  = 2 * time.Second

	// A flood is the second burst, and then one of each floodEvery. It adds more
	// bytes than a client queues for one member, as reads, which cost no disk.
	// Enough small calls to overload would starve the harness itself.
	floodEvery  = 10
	ballastSize = 1 << 20
	ballast     = 96
	// A flood's puts are padded, so that they do not all fit between the reads.
	paddingSize = 16 << 10
)

// How a call of a burst ended.
const (
	acknowledged = 'a'
	answered     = 'r' // a read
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
	// Endings has a letter for each call.
	Endings string `json:"endings"`
	// Rejection is the error of one that was rejected.
	Rejection string `json:"rejection,omitempty"`
}

func (p *pressure) burstPrefix() string { return p.env.Prefix() + "burst/" }

func burstKey(number, call int) string { return fmt.Sprintf("%d/%d", number, call) }

func (p *pressure) sendBursts(ctx context.Context) {
	for number := 0; workload.Sleep(ctx, min(burstPause, p.env.Duration/4)); number++ {
		_, _ = p.bursts.Do(burstProcess, "burst", burst{Number: number}, func(b *burst) error { return p.send(ctx, b) })
	}
}

// plan returns the calls of a burst, and how many of the first are ballast.
func (p *pressure) plan(number int) (txns []kv.Txn, reads int) {
	var padding []kv.Compare
	if number%floodEvery == 1 {
		weigh := func(size int) []kv.Compare { return []kv.Compare{kv.ValueIs(p.env.Key("none"), make([]byte, size))} }
		txns = slices.Repeat([]kv.Txn{{If: weigh(ballastSize)}}, ballast)
		padding = weigh(paddingSize)
	}
	reads = len(txns)
	for range burstCalls {
		put := []kv.Op{kv.Put([]byte(p.burstPrefix()+burstKey(number, len(txns))), nil)}
		txns = append(txns, kv.Txn{If: padding, Then: put, Else: put})
	}
	return txns, reads
}

// send fails if no call succeeded.
func (p *pressure) send(ctx context.Context, b *burst) error {
	txns, reads := p.plan(b.Number)
	errs, endings := make([]error, len(txns)), make([]byte, len(txns))
	ctx, cancel := context.WithTimeout(ctx, burstTime)
	defer cancel()
	var all sync.WaitGroup
	for i, txn := range txns {
		all.Go(func() {
			_, errs[i] = p.clients.Roaming.Txn(ctx, txn)
			// The client retries a refusal while it has time. So that the caller
			// sees it, a flood ends with its first answer.
			if reads > 0 {
				cancel()
			}
		})
	}
	all.Wait()

	outcome := errs[0]
	for i, err := range errs {
		if endings[i] = ending(err); endings[i] == rejected {
			b.Rejection = err.Error()
		} else if err == nil && i < reads {
			endings[i] = answered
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
