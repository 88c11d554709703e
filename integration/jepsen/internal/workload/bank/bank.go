// Package bank moves money between accounts in several ranges, while others
// read all accounts by transaction and by scan.
//
// The store's LSNs claim a serial order. The checker replays it, and holds it
// against every answer and against real time. Each transfer also writes a
// receipt, which tells in the end whether and where an unanswered one ran.
package bank

import (
	"bytes"
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	callers        = 8
	pause          = 90 * time.Millisecond
	accounts       = 8
	openingBalance = 100
)

const finalRead = "final read"

// transfer moves Amount, provided that From holds exactly Expect.
type transfer struct {
	Receipt string `json:"receipt"`
	From    int    `json:"from"`
	To      int    `json:"to"`
	Amount  int64  `json:"amount"`
	Expect  int64  `json:"expect"`
}

// receipt says when a transfer first ran, and how often.
type receipt struct {
	LSN   uint64 `json:"lsn"`
	Times uint64 `json:"times"`
}

// visit is the data of a call.
type visit struct {
	// Transfer is nil for a read.
	Transfer *transfer `json:"transfer,omitempty"`
	// Declined says that the transfer's compare failed.
	Declined bool `json:"declined,omitempty"`
	// Balances are all accounts as the call left them, at LSN.
	Balances []int64 `json:"balances,omitempty"`
	LSN      uint64  `json:"lsn,omitempty"`
	// Receipts are in the final read only.
	Receipts map[string]receipt `json:"receipts,omitempty"`
}

type op = history.Op[visit]

type bank struct {
	workload.Clients
	env       *workload.Env
	log       *history.Log[visit]
	transfers atomic.Int64
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &bank{env: env, log: history.NewLog[visit](env.Recorder, env.Name)}
}

func (b *bank) Setup(ctx context.Context) error {
	if err := b.Connect(b.env); err != nil {
		return err
	}
	open := kv.Txn{If: []kv.Compare{kv.Absent(b.account(0))}}
	var bounds [][]byte
	for n := range accounts {
		open.Then = append(open.Then, kv.Put(b.account(n), decimal(openingBalance)))
		bounds = append(bounds, b.account(n))
	}
	if err := workload.SplitAt(ctx, b.Roaming, bounds); err != nil {
		return err
	}
	return workload.Retry(ctx, func(ctx context.Context) error {
		_, err := b.Roaming.Txn(ctx, open)
		return err
	})
}

func (b *bank) Run(ctx context.Context) error {
	b.env.Drive(ctx, b.Callers(callers, pause, workload.Mixed), b.step)
	return nil
}

// step reads the accounts, and moves some of what it saw in one.
func (b *bank) step(ctx context.Context, c *workload.Caller) {
	var read op
	var err error
	if c.Rand.IntN(2) == 0 {
		read, err = b.transact(ctx, c, "read", nil)
	} else {
		read, err = b.log.Do(c.Process, "scan", visit{}, func(v *visit) error {
			items, err := workload.ScanPrefix(ctx, c.Client, b.accountPrefix())
			b.note(v, items)
			return err
		})
	}
	pair := c.Rand.Perm(accounts)
	if err != nil || len(read.Data.Balances) != accounts || read.Data.Balances[pair[0]] <= 0 {
		return
	}
	balance := read.Data.Balances[pair[0]]
	_, _ = b.transact(ctx, c, "transfer", &transfer{
		Receipt: string(b.env.Key("receipt/%d", b.transfers.Add(1))),
		From:    pair[0], To: pair[1], Amount: 1 + c.Rand.Int64N(balance), Expect: balance,
	})
}

// transact makes the transfer, if any, and then reads every account.
func (b *bank) transact(ctx context.Context, c *workload.Caller, name string, t *transfer) (op, error) {
	var txn kv.Txn
	if t != nil {
		txn.If = []kv.Compare{kv.ValueIs(b.account(t.From), decimal(t.Expect))}
		txn.Then = []kv.Op{kv.Add(b.account(t.From), -t.Amount), kv.Add(b.account(t.To), t.Amount), kv.Put([]byte(t.Receipt), nil)}
	}
	readAll := kv.Scan(kv.Prefix(b.accountPrefix()))
	txn.Then, txn.Else = append(txn.Then, readAll), []kv.Op{readAll}
	return b.log.Do(c.Process, name, visit{Transfer: t}, func(v *visit) error {
		res, err := c.Client.Txn(ctx, txn)
		if err == nil {
			b.note(v, workload.Items(res, len(res.Ops)-1))
			v.LSN, v.Declined = res.LSN, !res.Succeeded
		}
		return err
	})
}

// Finish reads accounts and receipts at one LSN. A transfer that lands later
// still is after every read, and so contradicts none.
func (b *bank) Finish(ctx context.Context) error {
	return workload.Retry(ctx, func(ctx context.Context) error {
		_, err := b.log.Do(0, finalRead, visit{Receipts: map[string]receipt{}}, func(v *visit) error {
			items, err := workload.ScanPrefix(ctx, b.Roaming, b.env.Prefix())
			b.note(v, items)
			return err
		})
		return err
	})
}

// note records what a scan found. A scan does not tell its LSN, but that of
// the last write that it saw has the same balances.
func (b *bank) note(v *visit, items []kv.Item) {
	for _, item := range items {
		v.LSN = max(v.LSN, item.ModLSN)
		if !bytes.HasPrefix(item.Key, []byte(b.accountPrefix())) {
			if v.Receipts != nil { // only the final read asks for them
				v.Receipts[string(item.Key)] = receipt{LSN: item.CreateLSN, Times: item.Version}
			}
		} else if balance, err := strconv.ParseInt(string(item.Value), 10, 64); err == nil {
			// The checker notices an account that is left out.
			v.Balances = append(v.Balances, balance)
		}
	}
}

func (b *bank) Check(context.Context) []verdict.Finding { return check(b.env.Name, b.log.Ops()) }

func (b *bank) accountPrefix() string { return b.env.Prefix() + "account/" }

func (b *bank) account(n int) []byte { return []byte(b.accountPrefix() + strconv.Itoa(n)) }

func decimal(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
