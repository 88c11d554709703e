package store_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/storetest"
)

// fill writes random values of one size under n keys with a prefix.
func fill(ctx context.Context, c *client.Client, prefix string, n, size int) error {
	var txn kv.Txn
	for i := range n {
		value := make([]byte, size)
		_, _ = rand.Read(value) // never fails
		txn.Then = append(txn.Then, kv.Put(fmt.Append(nil, prefix, i), value))
	}
	_, err := c.Txn(ctx, txn)
	return err
}

// history returns every record after the first LSN, as one member serves them.
func history(t *testing.T, s *store.Store) (records []kv.Record) {
	t.Helper()
	for event, err := range s.Client().Follow(within(t, patience), kv.Span{}, rangefollow.Options{From: rangefollow.Since(2), Previous: true}) {
		must(t, err)
		if event.Kind == rangefollow.KindReset {
			t.Fatalf("the member has no history of %v", event.Spans)
		}
		if records = append(records, event.Records...); event.Current {
			break
		}
	}
	return records
}

// awaitCut waits until the leader's log is within its size, and so holds no
// entry that a member lacks which has missed more than that.
func (l *smallLog) awaitCut(t *testing.T, c *storetest.Cluster) {
	t.Helper()
	leader := c.Leader()
	cuts := l.compactions[leader].Load()
	eventually(t, func() error {
		put(t, c.Client(), "filler", strings.Repeat("x", 1000))
		if l.compactions[leader].Load() < cuts+2 { // the first may stop at that member
			return errors.New("the log is not being cut")
		}
		return nil
	})
}

// meteredNetwork counts the bytes that a node reads from the peers that call it.
type meteredNetwork struct {
	store.Network
	read *atomic.Int64
}

type meteredListener struct {
	net.Listener
	read *atomic.Int64
}

type meteredConn struct {
	net.Conn
	read *atomic.Int64
}

func (n meteredNetwork) Listen(addr string) (net.Listener, error) {
	l, err := n.Network.Listen(addr)
	return meteredListener{l, n.read}, err
}

func (l meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return meteredConn{conn, l.read}, err
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.read.Add(int64(n))
	return n, err
}

func TestAMemberIsSentWhatItMissedAndCanPassItOn(t *testing.T) {
	t.Parallel()
	var log smallLog
	var read atomic.Int64
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		if log.configure(i, o); i == 2 {
			o.Network = meteredNetwork{o.Network, &read}
		}
	}})
	ctx := within(t, patience)
	must(t, c.Client().Split(ctx, []byte("a/"), []byte("b/")))
	for batch := range 4 {
		must(t, fill(ctx, c.Client(), fmt.Sprint("a/", batch, "/"), 100, 10_000))
	}
	sameData(t, c)

	c.Stop(2)
	for batch := range 30 {
		must(t, fill(ctx, c.Client(), fmt.Sprint("b/", batch%3, "/"), 1, 10_000))
	}
	must(t, c.Client().Split(ctx, []byte("b/1")))
	log.awaitCut(t, c)
	moved, err := c.Client().Ranges(ctx, kv.Span{Start: []byte("b/1")})
	must(t, err)
	missed := 300_000 + moved[0].HistoryBytes // the second is the filler
	read.Store(0)
	c.Start(2)
	c.WaitReady()
	if installs, got := log.installs[2].Load(), read.Load(); installs == 0 || got > 2*missed {
		t.Fatalf("%d installs took %d bytes, to bring %d of a store of 4 MB", installs, got, missed)
	}

	elect(t, c, 2)
	added := c.Add()
	c.WaitReady()
	want := history(t, c.Store(0))
	for _, i := range []int{2, added} {
		if got := history(t, c.Store(i)); !reflect.DeepEqual(got, want) {
			t.Errorf("the %d records of node %d differ from the %d of node 0", len(got), i, len(want))
		}
	}
}

func TestCatchingUpConvergesUnderSteadyWrites(t *testing.T) {
	t.Parallel()
	var log smallLog
	c := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		log.configure(i, o)
		o.HistorySize = 256 << 10
	}})
	must(t, fill(within(t, patience), c.Client(), "base/", 300, 10_000))
	log.awaitCut(t, c)

	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	defer writer.Wait()
	defer stop()
	writer.Go(func() {
		for fill(ctx, c.Client(), "hot/", 4, 10_000) == nil { // most of the log's size each time
			continue
		}
	})
	added := c.Add()
	c.WaitReady()
	settled, cuts := log.installs[added].Load(), log.compactions[added].Load()
	eventually(t, func() error {
		if log.compactions[added].Load() < cuts+5 {
			return errors.New("the new member's own log is not turning over")
		}
		return nil
	})
	if installs := log.installs[added].Load(); settled == 0 || installs > 2 {
		t.Errorf("the new member took %d installs, and %d before it was ready", installs, settled)
	}
	stop()
	writer.Wait()
	sameData(t, c)
}

func diskUse(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil { // files come and go meanwhile
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil
	})
	return size
}

func TestDiskUseLevelsOffUnderOverwrites(t *testing.T) {
	t.Parallel()
	const rounds, roundSize = 240, 1_000_000
	dir := t.TempDir()
	c := open(t, store.Options{Dir: dir, HistorySize: 2 << 20, RaftLogSize: 4 << 20}).Client()
	for range rounds {
		must(t, fill(within(t, patience), c, "key/", 100, roundSize/100))
	}
	eventually(t, func() error {
		must(t, fill(within(t, patience), c, "key/", 100, roundSize/100))
		if used := diskUse(dir); used > rounds*roundSize/2 {
			return fmt.Errorf("%d bytes are in use, for %d of data", used, roundSize)
		}
		return nil
	})
}

func TestOldHistoryIsTrimmedButForASmallTail(t *testing.T) {
	t.Parallel()
	ctx := within(t, patience)
	c := open(t, store.Options{History: time.Millisecond}).Client()
	must(t, fill(ctx, c, "key/", 100, 1000))
	for range 50 {
		must(t, fill(ctx, c, "key/", 1, 1000))
	}
	var r kv.Range
	eventually(t, func() error {
		ranges, err := c.Ranges(ctx, kv.Span{})
		must(t, err)
		if r = ranges[0]; r.HistoryBytes > r.Bytes/10 {
			return fmt.Errorf("%d bytes of history are kept beside %d of data", r.HistoryBytes, r.Bytes)
		}
		return nil
	})
	_, kept := c.Get(ctx, []byte("key/0"), client.At(r.Horizon))
	_, gone := c.Get(ctx, []byte("key/0"), client.At(r.Horizon-1))
	if r.Horizon == r.Position.AppliedLSN || kept != nil || !errors.Is(gone, kv.ErrTrimmed) {
		t.Fatalf("with the horizon at %d of %d, reads at and below it gave %v and %v", r.Horizon, r.Position.AppliedLSN, kept, gone)
	}
}

func TestFollowersProgressIsGatheredFromEveryMember(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Nodes: 3})
	ctx := within(t, patience)
	must(t, c.Client().Split(ctx, []byte("m")))
	put(t, c.Client(), "a", "seen")
	for event, err := range c.Store(1).Client().Follow(ctx, kv.Span{}, rangefollow.Options{Name: "slow"}) {
		if must(t, err); event.Kind != rangefollow.KindTxn {
			if event.Current {
				put(t, c.Client(), "z", "held up")
			}
			continue
		}
		put(t, c.Client(), "z", "not sent")
		eventually(t, func() error {
			followers, err := c.Store(0).Client().Followers(ctx)
			must(t, err)
			if len(followers) != 1 || followers[0].Name != "slow" || len(followers[0].Ranges) != 2 {
				return fmt.Errorf("the followers are %+v", followers)
			}
			quiet, busy := followers[0].Ranges[0], followers[0].Ranges[1]
			if !quiet.CaughtUp() || busy.RecordsBehind != 2 || busy.Behind <= 0 || busy.StreamedLSN != event.LSN || busy.PrimaryLSN != event.LSN+1 {
				return fmt.Errorf("while LSN %d is being applied, progress is %+v and %+v", event.LSN, quiet, busy)
			}
			return nil
		})
		return
	}
}
