package store_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

const (
	patience = time.Minute
	anyPort  = "127.0.0.1:0"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for timers, so run more of them than there are cores.
	// Under the race detector that would starve the sessions' renewals.
	if info, ok := debug.ReadBuildInfo(); ok && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		check(flag.Set("test.parallel", "8"))
	}
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// within returns a context that ends after d, or with the test.
func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// eventually waits until try succeeds.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// open opens a node outside any storetest cluster, until the test ends.
func open(t *testing.T, opts store.Options) *store.Store {
	t.Helper()
	if opts.Dir == "" {
		opts.Dir = t.TempDir()
	}
	s, err := store.Open(opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func put(t *testing.T, c *client.Client, key, value string) {
	t.Helper()
	_, err := c.Put(within(t, patience), []byte(key), []byte(value))
	must(t, err)
}

func wantValue(t *testing.T, c *client.Client, key, want string) {
	t.Helper()
	item, err := c.Get(within(t, patience), []byte(key))
	if err != nil || string(item.Value) != want {
		t.Fatalf("%s is %q, %v; want %q", key, item.Value, err, want)
	}
}

// putOnce makes one attempt at a write, where a client would retry.
func putOnce(s *store.Store, key string, done func(*kvpb.Response)) {
	op := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: []byte("v")}
	hidden.Of(s).Backend.Call(&kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{op}}}}, done)
}

// wantRoles waits until s counts that many voters, the leader included, and learners.
func wantRoles(t *testing.T, s *store.Store, voters, learners int) []kv.Member {
	t.Helper()
	var members []kv.Member
	eventually(t, func() error {
		status, err := s.Client().Status(within(t, patience))
		members = status.Members
		got := len(slices.DeleteFunc(slices.Clone(members), func(m kv.Member) bool { return m.Role != kv.RoleLearner }))
		if err != nil || got != learners || len(members) != voters+learners {
			return errors.Join(err, fmt.Errorf("members are %+v, want %d voters and %d learners", members, voters, learners))
		}
		return nil
	})
	return members
}

// sameData checks that every member's own copy is the same at the latest LSN,
// and returns it.
func sameData(t *testing.T, c *storetest.Cluster) map[string]string {
	t.Helper()
	ctx := within(t, patience)
	latest, err := c.Store(c.Leader()).Client().Read(ctx, kv.Txn{})
	must(t, err)
	var first map[string]string
	for i := range c.Len() {
		data := map[string]string{}
		for item, err := range c.Store(i).Client().Scan(ctx, kv.Span{}, client.Stale(), client.At(latest.LSN)) {
			must(t, err)
			data[string(item.Key)] = fmt.Sprintf("%d %d %d %s", item.CreateLSN, item.ModLSN, item.Version, item.Value)
		}
		if i == 0 {
			first = data
		} else if !maps.Equal(first, data) {
			t.Fatalf("at LSN %d, node %d with %d keys differs from node 0 with %d", latest.LSN, i, len(data), len(first))
		}
	}
	return first
}

// othersThan returns the rest of a cluster of three.
func othersThan(i int) (int, int) { return (i + 1) % 3, (i + 2) % 3 }

// elect makes node i lead a cluster of three, by leaving it the longest log of a majority.
func elect(t *testing.T, c *storetest.Cluster, i int) {
	t.Helper()
	for leader := c.Leader(); leader != i; leader = c.Leader() {
		third := 3 - i - leader
		c.Partition([]int{third})
		put(t, c.Store(i).Client(), "elect", "")
		c.Partition([]int{leader})
		put(t, c.Store(i).Client(), "elect", "")
		c.Heal()
	}
}

// smallLog gives nodes a tiny Raft log, and counts what their logs say about it.
type smallLog struct {
	compactions, transfers, installs [4]atomic.Int32 // by node
}

func (l *smallLog) configure(i int, o *store.Options) {
	o.RaftLogSize = 64 << 10
	watch := writerFunc(func(line []byte) {
		if bytes.Contains(line, []byte("cut the log")) {
			l.compactions[i].Add(1)
		}
		if bytes.Contains(line, []byte("receiving a transfer")) {
			l.transfers[i].Add(1)
		}
		if bytes.Contains(line, []byte("installing a transfer")) {
			l.installs[i].Add(1)
		}
	})
	o.Logger = hclog.New(&hclog.LoggerOptions{
		Level: hclog.Debug, DisableTime: true,
		Output: io.MultiWriter(watch, o.Logger.StandardWriter(&hclog.StandardLoggerOptions{InferLevels: true})),
	})
}

// outgrow writes through the given nodes until each has cut its log three times.
func (l *smallLog) outgrow(t *testing.T, c *storetest.Cluster, nodes ...int) {
	t.Helper()
	for _, i := range nodes {
		l.compactions[i].Store(0)
	}
	n := 0
	eventually(t, func() error {
		n++
		put(t, c.Store(nodes[0]).Client(), fmt.Sprint("bulk/", n%50), strings.Repeat(fmt.Sprint(n%10), 16<<10))
		if slices.ContainsFunc(nodes, func(i int) bool { return l.compactions[i].Load() < 3 }) {
			return errors.New("the log is not being cut")
		}
		return nil
	})
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
