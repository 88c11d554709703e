// Package listappend runs transactions that read and append to lists in
// several ranges, and checks that they are strictly serializable.
//
// The method is that of Elle (Kingsbury and Alvaro): no element is appended
// twice, so a list spells out the order of its writes, and the dependencies
// between transactions follow from what they read. LSNs play no part.
package listappend

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	callers = 8
	pause   = 90 * time.Millisecond
	// Each of the slots is a range with one list in use, which gives way to a
	// new one at fullLength.
	slots      = 8
	fullLength = 16
	// maxKeys bounds the lists in a transaction.
	maxKeys = 4
)

const finalRead = "final read"

// txn is the data of a transaction.
type txn struct {
	// Reads has the lists as they were before any append. Those that are
	// appended to are compared, and so are known even if there is no answer.
	Reads map[string][]string `json:"reads"`
	// Appends has the element for each key.
	Appends map[string]string `json:"appends,omitempty"`
	// Declined says that a compare failed, so that the transaction only read.
	Declined bool `json:"declined,omitempty"`
}

type op = history.Op[txn]

type lists struct {
	workload.Clients
	env      *workload.Env
	log      *history.Log[txn]
	elements atomic.Int64
	// rounds numbers the list in use in each slot.
	rounds [slots]atomic.Int64
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &lists{env: env, log: history.NewLog[txn](env.Recorder, env.Name)}
}

func (w *lists) Setup(ctx context.Context) error {
	if err := w.Connect(w.env); err != nil {
		return err
	}
	var bounds [][]byte
	for slot := range slots {
		bounds = append(bounds, w.env.Key("%d/", slot))
	}
	return workload.SplitAt(ctx, w.Roaming, bounds)
}

func (w *lists) Run(ctx context.Context) error {
	w.env.Drive(ctx, w.Callers(callers, pause, workload.Mixed), w.step)
	return nil
}

// step reads some lists. The store has no append, so a second transaction then
// rewrites some under a compare, and reads the others with none.
func (w *lists) step(ctx context.Context, c *workload.Caller) {
	picked := c.Rand.Perm(slots)[:2+c.Rand.IntN(maxKeys-1)]
	keys, rounds := make([]string, len(picked)), make([]int64, len(picked))
	for i, slot := range picked {
		rounds[i] = w.rounds[slot].Load()
		keys[i] = string(w.env.Key("%d/%d", slot, rounds[i]))
	}
	read, err := w.transact(ctx, c, "read", keys, txn{Reads: map[string][]string{}})
	if err != nil {
		return
	}
	t := txn{Reads: map[string][]string{}, Appends: map[string]string{}}
	for i, key := range keys[:1+c.Rand.IntN(len(keys))] {
		t.Reads[key], t.Appends[key] = read.Data.Reads[key], strconv.FormatInt(w.elements.Add(1), 10)
		if len(t.Reads[key]) >= fullLength {
			w.rounds[picked[i]].CompareAndSwap(rounds[i], rounds[i]+1)
		}
	}
	_, _ = w.transact(ctx, c, "append", keys, t)
}

// transact reads keys and makes t's appends, in one transaction.
func (w *lists) transact(ctx context.Context, c *workload.Caller, name string, keys []string, t txn) (op, error) {
	var req kv.Txn
	for _, key := range keys {
		req.Else = append(req.Else, kv.Get([]byte(key)))
	}
	req.Then = slices.Clone(req.Else)
	for key, element := range t.Appends {
		unchanged := kv.ValueIs([]byte(key), encode(t.Reads[key]))
		if len(t.Reads[key]) == 0 {
			unchanged = kv.Absent([]byte(key))
		}
		req.If = append(req.If, unchanged)
		req.Then = append(req.Then, kv.Put([]byte(key), encode(extended(t.Reads[key], element))))
	}
	return w.log.Do(c.Process, name, t, func(t *txn) error {
		res, err := c.Client.Txn(ctx, req)
		if err != nil {
			return err
		}
		t.Declined = !res.Succeeded
		for i, key := range keys {
			t.Reads[key] = nil
			for _, item := range workload.Items(res, i) {
				t.Reads[key] = decode(item.Value)
			}
		}
		return nil
	})
}

func (w *lists) Finish(ctx context.Context) error {
	return workload.Retry(ctx, func(ctx context.Context) error {
		_, err := w.log.Do(0, finalRead, txn{Reads: map[string][]string{}}, func(t *txn) error {
			items, err := workload.ScanPrefix(ctx, w.Roaming, w.env.Prefix())
			for _, item := range items {
				t.Reads[string(item.Key)] = decode(item.Value)
			}
			return err
		})
		return err
	})
}

func (w *lists) Check(context.Context) []verdict.Finding { return check(w.env.Name, w.log.Ops()) }

func extended(list []string, element string) []string { return append(slices.Clip(list), element) }

func encode(list []string) []byte { return []byte(strings.Join(list, " ")) }

func decode(value []byte) []string { return strings.Fields(string(value)) }
