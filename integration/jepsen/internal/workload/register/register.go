// Package register reads, writes and swaps single keys, and has Porcupine
// check that each key's history is linearizable. No value is written twice.
//
// Every node has readers that ask no other and never wait long, so a leader
// that was cut off or paused always has fresh questions to get wrong.
package register

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

const (
	writers        = 8
	readersPerNode = 3
	pause          = 70 * time.Millisecond
	// liveKeys are in use at a time, and give way to new ones after roundLength
	// attempts to change them, which keeps each search short.
	liveKeys    = 2
	roundLength = 100
)

// readerDeadlines keep a read fresh, yet leave a waking node time to answer it.
var readerDeadlines = workload.Deadlines{400 * time.Millisecond, 800 * time.Millisecond}

// The names of the calls.
const (
	read      = "read"
	write     = "write"
	swap      = "cas"
	finalRead = "final read"
)

// access is the data of a call.
type access struct {
	Key    string `json:"key"`
	Expect string `json:"expect,omitempty"`
	Value  string `json:"value,omitempty"`
	// Seen is what a read or a swap found.
	Seen string `json:"seen,omitempty"`
}

type op = history.Op[access]

type registers struct {
	env  *workload.Env
	dial Dial
	log  *history.Log[access]
	// stores has one for each node, and then one that moves between them.
	stores []Store
	// changes counts attempts to change a key, and so numbers the values.
	changes atomic.Int64

	mu sync.Mutex
	// latest is a recent value of each key, for swaps to expect.
	latest map[string]string
}

// New returns the workload, over rangestore's own client.
func New(env *workload.Env) workload.Workload { return Over(env, dialNative) }

// Over returns the workload, over any client.
func Over(env *workload.Env, dial Dial) workload.Workload {
	return &registers{env: env, dial: dial, log: history.NewLog[access](env.Recorder, env.Name), latest: map[string]string{}}
}

func (r *registers) Setup(context.Context) error {
	for node := range r.env.Nodes + 1 {
		endpoints := r.env.Endpoints
		if node < r.env.Nodes {
			endpoints = endpoints[node : node+1]
		}
		store, err := r.dial(endpoints)
		if err != nil {
			return err
		}
		r.stores = append(r.stores, store)
	}
	return nil
}

func (r *registers) Run(ctx context.Context) error {
	callers := make([]workload.Caller, writers+readersPerNode*r.env.Nodes)
	for i := range callers {
		callers[i] = workload.Caller{Process: i, Pause: pause, Deadlines: workload.Mixed}
		if i >= writers {
			callers[i].Pause, callers[i].Deadlines = 2*pause, readerDeadlines
		}
	}
	r.env.Drive(ctx, callers, r.step)
	return nil
}

func (r *registers) step(ctx context.Context, c *workload.Caller) {
	a := access{Key: r.key(r.firstLiveKey() + c.Rand.Int64N(liveKeys))}
	name := read
	if c.Process < writers {
		name = []string{read, write, write, swap, swap}[c.Rand.IntN(5)]
	}
	if name != read {
		a.Value = strconv.FormatInt(r.changes.Add(1), 10)
	}
	if name == swap {
		r.mu.Lock()
		a.Expect = r.latest[a.Key]
		r.mu.Unlock()
	}
	if o, err := r.call(ctx, c.Process, name, a); err == nil {
		r.mu.Lock()
		r.latest[a.Key] = left(o)
		r.mu.Unlock()
	}
}

func (r *registers) call(ctx context.Context, process int, name string, a access) (op, error) {
	store := r.stores[process%r.env.Nodes]
	if process < writers/2 {
		store = r.stores[r.env.Nodes]
	}
	return r.log.Do(process, name, a, func(a *access) (err error) {
		switch name {
		case write:
			err = store.Write(ctx, a.Key, a.Value)
		case swap:
			a.Seen, err = store.Swap(ctx, a.Key, a.Expect, a.Value)
		default:
			a.Seen, err = store.Read(ctx, a.Key)
		}
		return err
	})
}

func (r *registers) firstLiveKey() int64 { return r.changes.Load() / roundLength * liveKeys }

func (r *registers) key(n int64) string { return string(r.env.Key("%05d", n)) }

func (r *registers) Finish(ctx context.Context) error {
	for n := range r.firstLiveKey() + liveKeys {
		err := workload.Retry(ctx, func(ctx context.Context) error {
			_, err := r.call(ctx, 0, finalRead, access{Key: r.key(n)})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *registers) Check(ctx context.Context) []verdict.Finding {
	return check(ctx, r.env, r.log.Ops())
}

func (r *registers) Close() (err error) {
	for _, store := range r.stores {
		err = errors.Join(err, store.Close())
	}
	return err
}
