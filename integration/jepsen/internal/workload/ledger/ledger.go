// Package ledger moves money through the HTTP API of cmd/ledger, whose processes
// are then the nodes, while an operator moves, splits and merges their ranges.
//
// Callers repeat a transfer under its id until it has an answer, if need be after
// the run. So no outcome stays unknown, and each balance has one right value.
package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	payers   = 12
	accounts = 24
	// Amounts are large beside an opening balance, so that some are refused.
	opening, maxAmount = 200, 100
	// repeatOdds is the share of answered transfers that are sent once more.
	repeatOdds = 0.1

	payPause     = 60 * time.Millisecond
	auditPause   = 500 * time.Millisecond
	operatePause = time.Second
)

// The names of calls. Only a "transfer" is made under the faults.
const (
	underLoad = "transfer"
	atRest    = "transfer at rest"
)

type ledger struct {
	workload.Clients
	env        *workload.Env
	web        http.Client
	transfers  *history.Log[transfer]
	audits     *history.Log[audit]
	operations *history.Log[string]
	ids        atomic.Int64

	mu sync.Mutex
	// again has the transfer that each payer is to repeat.
	again map[int]transfer

	final *ending
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &ledger{
		env: env, again: map[int]transfer{}, web: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: payers}},
		transfers:  history.NewLog[transfer](env.Recorder, env.Name),
		audits:     history.NewLog[audit](env.Recorder, env.Name),
		operations: history.NewLog[string](env.Recorder, env.Name),
	}
}

func account(i int) string { return fmt.Sprint("account", i%accounts) }

func (w *ledger) newTransfer(from, to string, amount int64) transfer {
	return transfer{ID: fmt.Sprint("t", w.ids.Add(1)), From: from, To: to, Amount: amount}
}

func (w *ledger) Setup(ctx context.Context) error {
	if err := w.Connect(w.env); err != nil {
		return err
	}
	for i := range accounts {
		if err := w.insist(ctx, i, w.newTransfer(mint, account(i), opening)); err != nil {
			return err
		}
	}
	return nil
}

func (w *ledger) Run(ctx context.Context) error {
	var running sync.WaitGroup
	beside := func(process int, pause time.Duration, step func(context.Context, *workload.Caller)) {
		caller := workload.Caller{Process: process, Client: w.Roaming, Pause: pause, Deadlines: workload.Long}
		running.Go(func() { w.env.Drive(ctx, []workload.Caller{caller}, step) })
	}
	beside(payers, auditPause, w.audit)
	beside(payers+1, operatePause, w.operate)
	w.env.Drive(ctx, w.Callers(payers, payPause, workload.Mixed), w.pay)
	running.Wait()
	return nil
}

func (w *ledger) pay(ctx context.Context, c *workload.Caller) {
	w.mu.Lock()
	t, repeating := w.again[c.Process]
	delete(w.again, c.Process)
	w.mu.Unlock()
	if !repeating {
		from := c.Rand.IntN(accounts)
		t = w.newTransfer(account(from), account(from+1+c.Rand.IntN(accounts-1)), 1+c.Rand.Int64N(maxAmount))
	}
	// Half of the unanswered are left for the end, so that an account without an
	// owner does not soon hold up every payer.
	odds := repeatOdds
	if w.send(ctx, c.Process, c.Rand.IntN(w.env.Nodes), underLoad, t) != nil {
		odds = 0.5
	}
	if c.Rand.Float64() < odds {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.again[c.Process] = t
	}
}

func (w *ledger) send(ctx context.Context, process, node int, name string, t transfer) error {
	_, err := w.transfers.Do(process, name, t, func(t *transfer) error { return w.put(ctx, node, t) })
	return err
}

func (w *ledger) insist(ctx context.Context, node int, t transfer) error {
	return workload.Retry(ctx, func(ctx context.Context) error { return w.send(ctx, 0, node, atRest, t) })
}

func (w *ledger) audit(ctx context.Context, c *workload.Caller) {
	_, _ = w.audits.Do(c.Process, "audit", audit{}, func(a *audit) error {
		b, err := readBooks(ctx, c.Client)
		*a = b.audit()
		return err
	})
}

// operate asks for changes of which the group may refuse some, such as a move to
// an instance that is down.
func (w *ledger) operate(ctx context.Context, c *workload.Caller) {
	key, node := owner.Key(prefix, account(c.Rand.IntN(accounts))), fmt.Sprint("n", 1+c.Rand.IntN(w.env.Nodes))
	name := []string{"move", "split", "merge"}[c.Rand.IntN(3)]
	_, _ = w.operations.Do(c.Process, name, string(key), func(*string) error {
		switch name {
		case "move":
			return owner.Move(ctx, c.Client, group, key, node)
		case "split":
			return owner.Split(ctx, c.Client, group, key)
		}
		ranges, err := c.Client.Ranges(ctx, kv.Only(key))
		if err != nil || len(ranges) == 0 {
			return cmp.Or(err, kv.ErrNotFound)
		}
		return owner.Merge(ctx, c.Client, group, ranges[0].Span.Start)
	})
}

// Finish gets every transfer its answer, has every account pay once more, and
// reads the books when the outboxes are empty.
func (w *ledger) Finish(ctx context.Context) error {
	open := unanswered(w.transfers.Ops())
	for i := range accounts {
		open = append(open, w.newTransfer(account(i), account(i+1), 1))
	}
	var settling sync.WaitGroup
	errs := make([]error, payers)
	for p := range payers {
		settling.Go(func() {
			for i := p; i < len(open) && errs[p] == nil; i += payers {
				errs[p] = w.insist(ctx, i, open[i])
			}
		})
	}
	settling.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return workload.Retry(ctx, w.readEnding)
}

func (w *ledger) readEnding(ctx context.Context) error {
	b, err := readBooks(ctx, w.Roaming)
	if err != nil {
		return err
	}
	if len(b.outbox) > 0 {
		return fmt.Errorf("%d transfers are undelivered, such as %s", len(b.outbox), slices.Min(slices.Collect(maps.Keys(b.outbox))))
	}
	end := &ending{books: b, served: map[string]int64{}}
	for i, name := range slices.Sorted(maps.Keys(b.balances)) {
		if end.served[name], err = w.balance(ctx, i, name); err != nil {
			return err
		}
	}
	w.final = end
	return nil
}

func (w *ledger) Check(context.Context) []verdict.Finding {
	return check(w.env.Name, w.transfers.Ops(), w.audits.Ops(), w.final)
}

func (w *ledger) Close() error {
	w.web.CloseIdleConnections()
	return w.Clients.Close()
}
