// Package etcd runs the register workload through etcd's own Go client, and
// watches its keys through that client too. A watch must show every write once,
// in order, at the revision that its writer was told.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload/register"
)

const (
	watchers = 3
	// pause lies between two watches of a watcher, and between looks at its progress.
	pause = 50 * time.Millisecond
	// The first watcher stays only briefly, and is then away for longer than
	// history is kept under the trim fault.
	stay, away = 2 * time.Second, 4 * time.Second
)

// watch is one call of Watch, which clientv3 carries across broken connections.
type watch struct {
	From   int64   `json:"from"`
	Events []event `json:"events"`
	// Compacted is the revision that the store said to start again from, if any.
	Compacted int64 `json:"compacted,omitempty"`
}

type event struct {
	Revision int64  `json:"revision"`
	Key      string `json:"key"`
	Value    string `json:"value"`
	Version  int64  `json:"version"`
	// Previous is the revision of the value that this one replaced.
	Previous int64 `json:"previous,omitempty"`
}

type watched struct {
	// Workload is the registers.
	workload.Workload
	env     *workload.Env
	writes  writes
	watches *history.Log[watch]

	clients []*clientv3.Client
	// next is the revision that each watcher waits for.
	next     [watchers]atomic.Int64
	stop     context.CancelFunc
	watching sync.WaitGroup
}

// New returns the workload.
func New(env *workload.Env) workload.Workload {
	w := &watched{env: env, watches: history.NewLog[watch](env.Recorder, env.Name), stop: func() {}}
	w.Workload = register.Over(env, func(endpoints []string) (register.Store, error) {
		c, err := dial(endpoints)
		return store{c, &w.writes}, err
	})
	return w
}

func (w *watched) Setup(ctx context.Context) error {
	for range watchers {
		c, err := dial(w.env.Endpoints)
		if err != nil {
			return err
		}
		w.clients = append(w.clients, c)
	}
	var start int64
	err := workload.Retry(ctx, func(ctx context.Context) (err error) {
		start, err = w.mark(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var watching context.Context
	watching, w.stop = context.WithCancel(context.WithoutCancel(ctx))
	for i := range watchers {
		w.next[i].Store(start)
		rest := pause
		if i == 0 {
			rest = away
		}
		w.watching.Go(func() {
			for workload.Sleep(watching, rest) {
				// The error is in the history, and the next watch goes on from here.
				_, _ = w.watches.Do(-1-i, "watch", watch{From: w.next[i].Load()}, func(seen *watch) error { return w.watch(watching, i, seen) })
			}
		})
	}
	return w.Workload.Setup(ctx)
}

// mark writes a key that the watchers see, and returns its revision.
func (w *watched) mark(ctx context.Context) (int64, error) {
	resp, err := w.clients[0].Put(ctx, w.env.Prefix()+"mark", "")
	if err != nil {
		return 0, err
	}
	return resp.Header.Revision, nil
}

func (w *watched) watch(ctx context.Context, watcher int, seen *watch) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	if watcher == 0 {
		defer time.AfterFunc(stay, cancel).Stop()
	}
	next := &w.next[watcher]
	for resp := range w.clients[watcher].Watch(ctx, w.env.Prefix(), clientv3.WithPrefix(), clientv3.WithRev(seen.From), clientv3.WithPrevKV()) {
		for _, e := range resp.Events {
			seen.Events = append(seen.Events, event{e.Kv.ModRevision, string(e.Kv.Key), string(e.Kv.Value), e.Kv.Version, e.PrevKv.GetModRevision()})
			next.Store(e.Kv.ModRevision + 1)
		}
		if seen.Compacted = resp.CompactRevision; seen.Compacted != 0 {
			next.Store(max(next.Load(), seen.Compacted))
		}
		if err := resp.Err(); err != nil {
			return err
		}
	}
	return nil
}

// Finish also waits until every watcher has passed a write that follows all others.
func (w *watched) Finish(ctx context.Context) error {
	defer w.stopWatching()
	if err := w.Workload.Finish(ctx); err != nil {
		return err
	}
	return workload.Retry(ctx, func(ctx context.Context) error {
		last, err := w.mark(ctx)
		if err != nil {
			return err
		}
		for i := range watchers {
			for w.next[i].Load() <= last {
				if !workload.Sleep(ctx, pause) {
					return fmt.Errorf("watcher %d still waits for revision %d, of %d", i, w.next[i].Load(), last)
				}
			}
		}
		return nil
	})
}

func (w *watched) stopWatching() {
	w.stop()
	w.watching.Wait()
}

func (w *watched) Check(ctx context.Context) []verdict.Finding {
	return append(w.Workload.Check(ctx), check(w.env.Name, w.writes.all, w.watches.Ops())...)
}

func (w *watched) Close() error {
	w.stopWatching()
	err := w.Workload.Close()
	for _, c := range w.clients {
		err = errors.Join(err, c.Close())
	}
	return err
}
