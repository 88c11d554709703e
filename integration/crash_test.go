package integration

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// load is a set of writers whose every write makes a new key and adds 1 to a
// counter, so that both a lost write and a repeated one show.
type load struct {
	*fixture
	writers  errgroup.Group
	stopping atomic.Bool
	// issued numbers the keys. A writer retries each until it is acknowledged.
	issued, acknowledged atomic.Int64
}

func startLoad(f *fixture) *load {
	l := &load{fixture: f}
	for range 8 {
		l.writers.Go(func() error {
			for !l.stopping.Load() {
				key := fmt.Appendf(nil, "w/%d", l.issued.Add(1))
				if _, err := f.client.Txn(f.ctx, kv.Txn{Then: []kv.Op{kv.Put(key, key), kv.Add([]byte("count"), 1)}}); err != nil {
					return err
				}
				l.acknowledged.Add(1)
			}
			return nil
		})
	}
	l.progress()
	return l
}

func (l *load) progress() {
	l.t.Helper()
	goal := l.acknowledged.Load() + 200
	l.await("more acknowledged writes", func() bool { return l.acknowledged.Load() >= goal })
}

// verify stops the writers, and finds each write exactly once on every node.
func (l *load) verify() {
	l.t.Helper()
	l.stopping.Store(true)
	l.check(l.writers.Wait())
	want := l.acknowledged.Load()
	for _, n := range l.Nodes {
		c, err := client.Dial(client.Options{Endpoints: []string{n.ClientAddr}})
		l.check(err)
		var keys int64
		for _, err := range c.Scan(l.ctx, kv.Prefix("w/")) {
			l.check(err)
			keys++
		}
		count, err := c.Get(l.ctx, []byte("count"))
		l.check(err)
		l.check(c.Close())
		if keys != want || string(count.Value) != strconv.FormatInt(want, 10) {
			l.t.Errorf("%s holds %d keys and a count of %s, after %d acknowledged writes", n.Name, keys, count.Value, want)
		}
	}
}

func TestKillingTheLeaderLosesNoWrite(t *testing.T) {
	l := startLoad(start(t, 3))
	for range 2 {
		leader := l.leader()
		l.check(leader.Kill())
		l.progress()
		l.check(leader.Restart(l.ctx))
	}
	l.verify()
}

func TestKillingEveryNodeLosesNoWrite(t *testing.T) {
	l := startLoad(start(t, 3))
	for range 2 {
		for _, n := range l.Nodes {
			l.check(n.Signal(syscall.SIGKILL))
		}
		for _, n := range l.Nodes {
			<-n.Done()
			l.check(n.Start())
		}
		l.check(l.Ready(l.ctx))
		l.progress()
	}
	l.verify()
}

func TestARollingRestartFailsNoCall(t *testing.T) {
	l := startLoad(start(t, 3))
	for _, n := range l.Nodes {
		l.check(n.Terminate())
		l.progress()
		l.check(n.Restart(l.ctx))
	}
	l.verify()
}
