package store_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

func wantRefusal(t *testing.T, opts store.Options, says string) {
	t.Helper()
	s, err := store.Open(opts)
	if err == nil {
		must(t, s.Close())
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("Open(%+v): got %v, want %q", opts, err, says)
	}
}

func TestBadOptionsChangeNothing(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	must(t, err)
	defer func() { must(t, taken.Close()) }()
	addr := taken.Addr().String()

	wantRefusal(t, store.Options{}, "needs a directory")
	for says, opts := range map[string]store.Options{
		"129 bytes":               {Name: strings.Repeat("n", 129)},
		"not printable":           {Name: "\xff"},
		"expect is negative":      {Expect: -1},
		"history is negative":     {History: -1},
		"history size":            {HistorySize: -1},
		"log size":                {RaftLogSize: -1},
		"need a peer address":     {Join: []string{addr}},
		"needs addresses to join": {Peer: anyPort, Expect: 3},
		`peer address "7422"`:     {Peer: "7422"},
		"is a wildcard":           {Peer: ":0"},
		"advertise address":       {Peer: anyPort, Advertise: anyPort},
		`join address ""`:         {Peer: anyPort, Join: []string{addr, ""}},
		"not HOST:PORT":           {Peer: anyPort, Join: []string{"127.0.0.1:65536"}},
		"address already in use":  {Peer: addr},
	} {
		opts.Dir = filepath.Join(t.TempDir(), "data")
		wantRefusal(t, opts, says)
		if _, err := os.Stat(opts.Dir); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: the directory was made", says)
		}
	}
}

// noNetwork fails a node that touches it.
type noNetwork struct{ store.Network }

func TestSingleNodeIsDurableAndOpensNoPort(t *testing.T) {
	t.Parallel()
	opts := store.Options{Dir: t.TempDir(), Network: noNetwork{}}
	first := open(t, opts)
	put(t, first.Client(), "k", "v")
	wantRefusal(t, opts, "in use")
	must(t, first.Err())
	must(t, first.Close())

	again := open(t, opts)
	wantValue(t, again.Client(), "k", "v")
	if again.ID() != first.ID() || again.StoreID() != first.StoreID() || again.StoreID() == "" || again.PeerAddr() != "" {
		t.Errorf("node %s of %s came back as %s of %s at %q", first.ID(), first.StoreID(), again.ID(), again.StoreID(), again.PeerAddr())
	}
	must(t, again.Close())

	must(t, os.Remove(filepath.Join(opts.Dir, "raft.db")))
	wantRefusal(t, opts, "has lost raft.db")
}

func TestMemberNeedsAPeerAddress(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 2})
	for i := range 2 {
		c.Stop(i)
		wantRefusal(t, store.Options{Dir: c.Dir(i)}, "member of a larger cluster")
	}
}

func descriptors(t *testing.T) int {
	t.Helper()
	dir, err := os.Open("/dev/fd")
	must(t, err)
	names, err := dir.Readdirnames(0)
	must(t, errors.Join(err, dir.Close()))
	return len(names)
}

func TestOpenAndCloseLeaveNothingBehind(t *testing.T) {
	c := storetest.New(t, storetest.Options{Nodes: 2})
	c.Stop(0)
	c.Stop(1)
	kinds := []store.Options{
		{Dir: t.TempDir()}, // a cluster of one
		{Dir: c.Dir(0), Peer: anyPort, Join: []string{c.PeerAddr(1)}},               // no quorum
		{Dir: t.TempDir(), Peer: anyPort, Join: []string{c.PeerAddr(1)}, Expect: 3}, // no cluster
	}
	goroutines, before := goleak.IgnoreCurrent(), descriptors(t)
	for round := range 200 {
		s, err := store.Open(kinds[round%len(kinds)])
		must(t, err)
		var calls sync.WaitGroup
		for range 4 {
			calls.Add(1)
			putOnce(s, "k", func(*kvpb.Response) { calls.Done() })
			calls.Go(func() {
				for s.Err() == nil {
					_, _ = s.Client().Txn(context.Background(), kv.Txn{Then: []kv.Op{kv.Add([]byte("n"), 1)}})
				}
			})
		}
		calls.Go(func() { _ = s.Ready(context.Background()) })
		if round%60 == 0 {
			put(t, s.Client(), "k", "v") // close a leader in full flow too
		}
		time.Sleep(time.Duration(round%5) * time.Millisecond) // vary where Close strikes
		must(t, s.Close())
		calls.Wait()
		wantClosed(t, s)
	}
	eventually(t, func() error {
		if after := descriptors(t); after > before {
			return fmt.Errorf("%d descriptors are open, and were %d", after, before)
		}
		return goleak.Find(goroutines)
	})
}

func wantClosed(t *testing.T, s *store.Store) {
	t.Helper()
	<-s.Done()
	ctx := t.Context()
	_, putErr := s.Client().Put(ctx, []byte("k"), nil)
	_, getErr := s.Client().Get(ctx, []byte("k"))
	_, statusErr := hidden.Of(s).Backend.Status(ctx, &kvpb.StatusRequest{})
	scanErr := hidden.Of(s).Backend.Scan(ctx, &kvpb.ScanRequest{Stale: true}, func(*kvpb.ScanPage) error { return nil })
	for i, err := range []error{s.Err(), s.Ready(ctx), putErr, getErr, statusErr, scanErr} {
		if !errors.Is(err, kv.ErrClosed) {
			t.Fatalf("call %d after Close: %v", i, err)
		}
	}
	must(t, s.Close())
}
