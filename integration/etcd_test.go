package integration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"go.etcd.io/etcd/client/v3/mirror"
	"go.etcd.io/etcd/client/v3/naming/endpoints"
	"go.uber.org/zap"
)

// etcdUser is one subtest's view of the shared cluster.
type etcdUser struct {
	*fixture
	etcd *clientv3.Client
}

// TestEtcdPrograms runs etcd's own recipes and etcdctl against one cluster. They
// take turns, since a compaction concerns them all.
func TestEtcdPrograms(t *testing.T) {
	shared := start(t, 3)
	for _, program := range []struct {
		name string
		run  func(etcdUser)
	}{
		{"Mutex", etcdMutex}, {"Election", etcdElection}, {"STM", etcdSTM}, {"mirror", etcdMirror}, {"naming", etcdNaming},
		{"endpoint sync", etcdSync}, {"manual", etcdManual},
		{"etcdctl keys", etcdctlKeys}, {"etcdctl watch", etcdctlWatch}, {"etcdctl lease", etcdctlLease},
		{"etcdctl lock and elect", etcdctlLock}, {"etcdctl cluster", etcdctlCluster},
		{"etcdctl make-mirror", etcdctlMirror}, {"etcdctl compaction", etcdctlCompaction},
	} {
		t.Run(program.name, func(t *testing.T) {
			f := *shared
			var cancel context.CancelFunc
			f.t = t
			f.ctx, cancel = context.WithCancel(f.ctx)
			t.Cleanup(cancel)
			program.run(etcdUser{&f, f.dialEtcd(f.Endpoints()...)})
		})
	}
}

func (f *fixture) dialEtcd(endpoints ...string) *clientv3.Client {
	c, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	f.check(err)
	f.t.Cleanup(func() { f.check(c.Close()) })
	return c
}

func (u etcdUser) session(ttl int) *concurrency.Session {
	s, err := concurrency.NewSession(u.etcd, concurrency.WithTTL(ttl), concurrency.WithContext(u.ctx))
	u.check(err)
	u.t.Cleanup(s.Orphan)
	return s
}

// put returns the write's revision.
func (u etcdUser) put(key, value string) int64 {
	u.t.Helper()
	resp, err := u.etcd.Put(u.ctx, key, value)
	u.check(err)
	return resp.Header.Revision
}

func (u etcdUser) under(prefix string) map[string]string {
	u.t.Helper()
	resp, err := u.etcd.Get(u.ctx, prefix, clientv3.WithPrefix())
	u.check(err)
	found := map[string]string{}
	for _, item := range resp.Kvs {
		found[string(item.Key)] = string(item.Value)
	}
	return found
}

func (u etcdUser) equal(what, got, want string) {
	u.t.Helper()
	if got != want {
		u.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// together has each of the workers do its step so many times, all at once.
func (u etcdUser) together(workers, times int, step func(worker int) error) {
	u.t.Helper()
	errs := make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() {
			for n := 0; n < times && errs[i] == nil; n++ {
				errs[i] = step(i)
			}
		})
	}
	running.Wait()
	u.check(errors.Join(errs...))
}

func etcdMutex(u etcdUser) {
	var mutexes []*concurrency.Mutex
	for range 4 {
		mutexes = append(mutexes, concurrency.NewMutex(u.session(60), "mutex"))
	}
	var count atomic.Int64
	u.together(len(mutexes), 5, func(i int) error {
		m := mutexes[i]
		if err := m.Lock(u.ctx); err != nil {
			return err
		}
		before := count.Load() // a second holder during the round trip would lose an increment
		resp, err := u.etcd.Txn(u.ctx).If(m.IsOwner()).Then(clientv3.OpPut("guarded", m.Key())).Commit()
		if err != nil {
			return err
		}
		if resp.Succeeded {
			count.Store(before + 1)
		}
		return m.Unlock(u.ctx)
	})
	u.equal("increments under the lock", fmt.Sprint(count.Load()), "20")

	u.check(mutexes[0].Lock(u.ctx))
	if err := mutexes[1].TryLock(u.ctx); !errors.Is(err, concurrency.ErrLocked) {
		u.t.Fatalf("TryLock of a held mutex: %v", err)
	}
	u.check(mutexes[0].Unlock(u.ctx))

	// A holder that falls silent loses the lock when its lease expires.
	silent := u.session(2)
	lost := concurrency.NewMutex(silent, "mutex")
	u.check(lost.Lock(u.ctx))
	silent.Orphan()
	u.check(mutexes[1].Lock(u.ctx))
	resp, err := u.etcd.Txn(u.ctx).If(lost.IsOwner()).Commit()
	u.check(err)
	if resp.Succeeded {
		u.t.Fatal("the mutex has two owners")
	}
}

func etcdElection(u etcdUser) {
	successor := u.session(60)
	first, second := concurrency.NewElection(u.session(60), "election"), concurrency.NewElection(successor, "election")
	u.check(first.Campaign(u.ctx, "first"))
	observed := second.Observe(u.ctx)
	observe := func(want string) {
		u.t.Helper()
		resp, ok := <-observed
		if !ok {
			u.t.Fatal("the observer ended before", want)
		}
		u.equal("the leader", string(resp.Kvs[0].Value), want)
	}
	observe("first")
	won := make(chan error, 1)
	go func() { won <- second.Campaign(u.ctx, "second") }()
	u.await("the second candidate", func() bool { return len(u.under("election/")) == 2 })
	u.check(first.Proclaim(u.ctx, "still first"))
	observe("still first")
	if len(won) > 0 {
		u.t.Fatal("the second campaign ended while the first led:", <-won)
	}
	u.check(first.Resign(u.ctx))
	u.check(<-won)
	observe("second")
	u.check(successor.Close())
	if _, err := first.Leader(u.ctx); !errors.Is(err, concurrency.ErrElectionNoLeader) {
		u.t.Fatalf("after the last candidate's lease was revoked: %v", err)
	}
}

// etcdSTM appends to two keys at once, which begin absent and lie in two ranges.
func etcdSTM(u etcdUser) {
	u.check(u.client.Split(u.ctx, []byte("stm/m")))
	levels := []concurrency.Isolation{concurrency.SerializableSnapshot, concurrency.Serializable, concurrency.RepeatableReads}
	u.together(len(levels), 10, func(i int) error {
		_, err := concurrency.NewSTM(u.etcd, func(stm concurrency.STM) error {
			from, to := len(stm.Get("stm/a")), len(stm.Get("stm/z"))
			if from != to && levels[i] != concurrency.RepeatableReads {
				return fmt.Errorf("one snapshot has %d and %d", from, to)
			}
			stm.Put("stm/a", stm.Get("stm/a")+"-")
			stm.Put("stm/z", stm.Get("stm/z")+"+")
			return nil
		}, concurrency.WithIsolation(levels[i]), concurrency.WithAbortContext(u.ctx))
		return err
	})
	final := u.under("stm/")
	u.equal("marks in each key", fmt.Sprint(len(final["stm/a"]), len(final["stm/z"])), "30 30")
}

func etcdMirror(u etcdUser) {
	const keys, batch = 1200, 100 // the syncer's pages have 1,000
	for first := 0; first < keys; first += batch {
		var puts []clientv3.Op
		for i := first; i < first+batch; i++ {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("mirror/%04d", i), strconv.Itoa(i)))
		}
		_, err := u.etcd.Txn(u.ctx).Then(puts...).Commit()
		u.check(err)
	}
	base := u.under("mirror/")
	syncer := mirror.NewSyncer(u.etcd, "mirror/", u.put("mirrored", "from here"))
	u.put("mirror/1100", "changed")
	_, err := u.etcd.Delete(u.ctx, "mirror/0007")
	u.check(err)
	last := u.put("mirror/new", "added")

	copied := map[string]string{}
	pages, failed := syncer.SyncBase(u.ctx)
	for page := range pages {
		for _, item := range page.Kvs {
			copied[string(item.Key)] = string(item.Value)
		}
	}
	u.check(<-failed)
	if len(copied) != keys || !maps.Equal(copied, base) {
		u.t.Fatalf("the base has %d keys, and is not the %d of its revision", len(copied), keys)
	}
	for resp := range syncer.SyncUpdates(u.ctx) {
		u.check(resp.Err())
		for _, e := range resp.Events {
			if copied[string(e.Kv.Key)] = string(e.Kv.Value); e.Type == clientv3.EventTypeDelete {
				delete(copied, string(e.Kv.Key))
			}
		}
		if n := len(resp.Events); n > 0 && resp.Events[n-1].Kv.ModRevision == last {
			break
		}
	}
	if !maps.Equal(copied, u.under("mirror/")) {
		u.t.Fatal("the updates did not bring the copy up to date")
	}
}

func etcdNaming(u etcdUser) {
	manager, err := endpoints.NewManager(u.etcd, "service")
	u.check(err)
	u.check(manager.AddEndpoint(u.ctx, "service/a", endpoints.Endpoint{Addr: "a:1"}))
	updates, err := manager.NewWatchChannel(u.ctx)
	u.check(err)
	expect := func(want string) {
		u.t.Helper()
		var got string
		for _, update := range <-updates {
			got += map[endpoints.Operation]string{endpoints.Add: "+", endpoints.Delete: "-"}[update.Op] + update.Key + update.Endpoint.Addr
		}
		u.equal("updates", got, want)
	}
	expect("+service/aa:1")
	session := u.session(60)
	u.check(manager.Update(u.ctx, []*endpoints.UpdateWithOpts{
		endpoints.NewAddUpdateOpts("service/b", endpoints.Endpoint{Addr: "b:1"}, clientv3.WithLease(session.Lease())),
		endpoints.NewDeleteUpdateOpts("service/a"),
	}))
	expect("+service/bb:1-service/a")
	u.check(session.Close())
	expect("-service/b")
}

func etcdSync(u etcdUser) {
	c := u.dialEtcd(u.Endpoints()[0])
	u.await("a client of one member to learn of all", func() bool {
		u.check(c.Sync(u.ctx))
		return len(c.Endpoints()) == len(u.Nodes)
	})
	for _, endpoint := range c.Endpoints() {
		_, err := u.dialEtcd(endpoint).Put(u.ctx, "synced/"+endpoint, "")
		u.check(err)
	}
	u.equal("distinct endpoints", fmt.Sprint(len(u.under("synced/"))), "3")
}
