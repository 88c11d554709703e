// Package followers checks that followers and replicas show exactly what was
// committed, while writers change a few dozen keys across several ranges.
package followers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
)

const (
	keys         = 32
	keysPerRange = 8
	writers      = 4
	writePause   = 40 * time.Millisecond
	// maxTouched bounds the puts and deletes of one transaction.
	maxTouched = 5

	// These keys lie outside every followed span.
	receiptPrefix = "receipt/"
	sealKey       = "seal"
)

// whole is the prefix "k".
var whole = span{"k", "l"}

func keyName(i int) string { return fmt.Sprintf("k%02d", i) }

// consumer is a follower or a replica.
type consumer interface {
	// run follows, in its own way, until ctx ends.
	run(ctx context.Context) error
	// catchUp follows until it has shown lsn.
	catchUp(ctx context.Context, lsn uint64) error
}

type followers struct {
	env     *workload.Env
	clients workload.Clients
	lastID  atomic.Uint64
	writes  *history.Log[write]
	// reads are the store's own answers, for LSNs that replicas have shown.
	reads *history.Log[pastRead]

	consumers map[*trace]consumer
	traces    []*trace
	mirrors   []*mirror

	// end is an LSN after which no write takes effect.
	end      uint64
	receipts map[uint64]uint64
	final    []entry
}

type pastRead struct {
	Span span `json:"span"`
	view
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	return &followers{
		env:       env,
		writes:    history.NewLog[write](env.Recorder, env.Name),
		reads:     history.NewLog[pastRead](env.Recorder, env.Name),
		consumers: map[*trace]consumer{},
	}
}

func (f *followers) key(name string) []byte { return []byte(f.env.Prefix() + name) }

func (f *followers) name(key []byte) string { return strings.TrimPrefix(string(key), f.env.Prefix()) }

func (f *followers) span(s span) kv.Span { return kv.Span{Start: f.key(s.From), End: f.key(s.To)} }

func (f *followers) entry(item kv.Item) entry {
	return entry{f.name(item.Key), string(item.Value), item.ModLSN}
}

func (f *followers) collect(scan iter.Seq2[kv.Item, error]) (entries []entry, _ error) {
	for item, err := range scan {
		if err != nil {
			return nil, err
		}
		entries = append(entries, f.entry(item))
	}
	return entries, nil
}

func (f *followers) path(name string) string { return filepath.Join(f.env.RunDir, f.env.Name, name) }

func (f *followers) Setup(ctx context.Context) error {
	if err := f.clients.Connect(f.env); err != nil {
		return err
	}
	clipped := span{keyName(5), keyName(19)} // cuts two ranges, and holds one whole
	f.addSubscriber("steady", whole, habits{})
	f.addSubscriber("clipped", clipped, habits{})
	f.addSubscriber("slow", whole, habits{dawdle: 15 * time.Millisecond})
	f.addSubscriber("resuming", whole, habits{away: 6 * time.Second})
	f.addSubscriber("staged", clipped, habits{away: 3 * time.Second, staged: true})
	f.addMirror("memory", clipped, "")
	f.addMirror("disk", whole, f.path("disk"))
	f.addChild("child")

	bounds := [][]byte{f.key(whole.From), f.key(whole.To)}
	for i := keysPerRange; i < keys; i += keysPerRange {
		bounds = append(bounds, f.key(keyName(i)))
	}
	return workload.SplitAt(ctx, f.clients.Roaming, bounds)
}

// witness is what every consumer has.
type witness struct {
	*followers
	*trace
	workload.Caller
}

// add registers the consumer that build makes.
func (f *followers) add(name string, s span, build func(witness) consumer) {
	tr, process := &trace{Name: name, Span: s}, writers+len(f.traces)
	f.traces = append(f.traces, tr)
	f.consumers[tr] = build(witness{f, tr, workload.Caller{Process: process, Client: f.clients.Roaming, Rand: f.env.Rand(process)}})
}

// upTo returns a random time below limit.
func (w witness) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.Rand.Int64N(int64(limit)))
}

// each runs step for all consumers that have not failed. An error is the
// consumer's failure, and is for the checker.
func (f *followers) each(step func(consumer) error) {
	var all sync.WaitGroup
	for tr, c := range f.consumers {
		if tr.Failure == "" {
			all.Go(func() {
				if err := step(c); err != nil {
					tr.Failure = err.Error()
				}
			})
		}
	}
	all.Wait()
}

func (f *followers) Run(ctx context.Context) error {
	var writing sync.WaitGroup
	writing.Go(func() { f.env.Drive(ctx, f.clients.Callers(writers, writePause, workload.Mixed), f.write) })
	f.each(func(c consumer) error { return c.run(ctx) })
	writing.Wait()
	return nil
}

func (f *followers) write(ctx context.Context, c *workload.Caller) {
	w := write{ID: f.lastID.Add(1)}
	var ops []kv.Op
	if c.Rand.IntN(10) == 0 {
		from := c.Rand.IntN(keys)
		w.Clear = span{keyName(from), keyName(from + 1 + c.Rand.IntN(2*keysPerRange))}
		ops = append(ops, kv.DeleteSpan(f.span(w.Clear)))
	}
	for _, i := range c.Rand.Perm(keys)[:1+c.Rand.IntN(maxTouched)] {
		if key := keyName(i); c.Rand.IntN(4) == 0 {
			w.Deletes, ops = append(w.Deletes, key), append(ops, kv.Delete(f.key(key)))
		} else {
			w.Puts, ops = append(w.Puts, key), append(ops, kv.Put(f.key(key), []byte(w.value())))
		}
	}
	txn := kv.Txn{If: []kv.Compare{kv.Absent(f.key(sealKey))}, Then: append(ops, kv.Put(f.key(receiptPrefix+w.value()), nil))}
	_, _ = f.writes.Do(c.Process, "write", w, func(w *write) error {
		result, err := c.Client.Txn(ctx, txn)
		w.LSN = result.LSN
		return err
	})
}

func (f *followers) Finish(ctx context.Context) error {
	if err := workload.Retry(ctx, f.seal); err != nil {
		f.receipts = nil
		return err
	}
	f.each(func(c consumer) error { return c.catchUp(ctx, f.end) })
	evidence, err := json.Marshal(struct {
		Receipts map[uint64]uint64 `json:"receipts"`
		Traces   []*trace          `json:"traces"`
	}{f.receipts, f.traces})
	return errors.Join(err, os.WriteFile(f.path("traces.json"), evidence, 0o600))
}

// seal shuts out the writes whose outcome is still open, and reads what is left.
func (f *followers) seal(ctx context.Context) error {
	c := f.clients.Roaming
	sealed, err := c.Put(ctx, f.key(sealKey), nil)
	if err != nil {
		return err
	}
	receipts, err := f.collect(c.Scan(ctx, kv.Prefix(string(f.key(receiptPrefix)))))
	if err != nil {
		return err
	}
	f.end, f.receipts = sealed.LSN, map[uint64]uint64{}
	for _, receipt := range receipts {
		id, err := strconv.ParseUint(strings.TrimPrefix(receipt.Key, receiptPrefix), 10, 64)
		if err != nil {
			return err
		}
		f.receipts[id] = receipt.LSN
	}
	f.final, err = f.collect(c.Scan(ctx, f.span(whole)))
	return err
}

func (f *followers) Check(context.Context) []verdict.Finding {
	if f.receipts == nil {
		return verdict.Unjudged(f.env.Name, "there was no final read", verdict.Followed)
	}
	var tally verdict.Tally
	t := establish(&tally, f.writes.Ops(), f.receipts)
	if err := t.compare(f.final, f.end, whole); err != nil {
		tally.Violate("the store %v", err)
	}
	for _, op := range f.reads.Ops() {
		if err := t.compare(op.Data.Entries, op.Data.LSN, op.Data.Span); op.Outcome == history.OK && err != nil {
			tally.Violate("a read of the past %v", err)
		}
	}
	return []verdict.Finding{check(&tally, f.env.Name, t, f.traces, f.end)}
}

func (f *followers) Close() (err error) {
	for _, m := range f.mirrors {
		err = errors.Join(err, m.close())
	}
	return errors.Join(err, f.clients.Close())
}
