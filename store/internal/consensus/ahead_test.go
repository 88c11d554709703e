package consensus

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/store/internal/metrics"
)

// startVoters runs a group on loopback, and returns it once a member leads.
func startVoters(t *testing.T, ids ...string) (leader *Group, all []*Group) {
	t.Helper()
	listeners := map[string]net.Listener{}
	for _, id := range ids {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		check(t, err)
		listeners[id] = l
	}
	for _, id := range ids {
		dir := t.TempDir()
		machine, err := fsm.Open(hidden.Key{}, filepath.Join(dir, "state"), nil)
		check(t, err)
		g, err := Open(Config{
			Quiet: func() bool { return true },
			ID:    id, LogPath: filepath.Join(dir, "raft.db"), LogSize: 1 << 20, Machine: machine, Logger: hclog.NewNullLogger(),
			Listener: listeners[id], Counters: metrics.NewCounters(),
			Dial: func(ctx context.Context, id string) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "tcp", listeners[id].Addr().String())
			},
			Peer:    func(string) (peerpb.PeerClient, error) { return nil, errors.ErrUnsupported },
			Applied: func(uint64, fsm.Outcome) {},
		})
		check(t, err)
		t.Cleanup(func() { check(t, errors.Join(g.Close(), machine.Close())) })
		all = append(all, g)
	}
	check(t, all[0].Bootstrap(ids))
	until(t, "a leader that has committed", func() bool {
		for _, leader = range all {
			if _, err := leader.Propose(new(statepb.Entry)); err == nil {
				return true
			}
		}
		return false
	})
	return leader, all
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestLeaderSendsWhileItSyncsButCommitsOnlyAfter(t *testing.T) {
	leader, all := startVoters(t, "a", "b")
	follower := all[0]
	if follower == leader {
		follower = all[1]
	}
	index, term := leader.raft.LastIndex()+1, leader.Term()

	// Every write to the log begins by taking this lock.
	leader.health.logging.mu.Lock()
	resumeDisk := sync.OnceFunc(leader.health.logging.mu.Unlock)
	defer resumeDisk()
	proposed := make(chan error, 1)
	go func() {
		_, err := leader.Propose(new(statepb.Entry))
		proposed <- err
	}()
	until(t, "the follower to have the entry", func() bool { return follower.raft.LastIndex() == index })
	for range 3 {
		since := time.Now()
		until(t, "a heartbeat", func() bool { return leader.peers.heardSince(raft.ServerID(follower.ID), term, since) })
	}
	if leader.raft.CommitIndex() >= index || len(proposed) > 0 {
		t.Fatal("the entry was committed while only one of two voters had it on disk")
	}
	if _, last := leader.LastEntry(); last != index-1 {
		t.Errorf("the leader says that its log ends at %d, and its disk has %d", last, index-1)
	}
	resumeDisk()
	check(t, <-proposed)
}

// leading is a keeper whose member leads, and whose first write waits for resume.
type leading struct {
	offline
	first  chan struct{}
	resume chan struct{}
}

func (leading) replicating() bool { return true }

func (k leading) writeLog(write func() error) error {
	select {
	case <-k.first:
		<-k.resume
	default:
	}
	return write()
}

func TestWhatFollowsABackgroundAppendWaitsForIt(t *testing.T) {
	for name, follow := range map[string]func(*logStore) error{
		"a term":             func(l *logStore) error { return (&votes{log: l}).SetUint64([]byte(keyCurrentTerm), 3) },
		"a command":          func(l *logStore) error { return l.StoreLog(&raft.Log{Index: 3, Term: 2}) },
		"a change of voters": func(l *logStore) error { return l.StoreLog(&raft.Log{Index: 3, Term: 2, Type: raft.LogConfiguration}) },
		"a read from disk":   func(l *logStore) error { return second(l.read(2, new(raft.Log))) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, _ := newLog(t, 1)
				k := leading{first: make(chan struct{}, 1), resume: make(chan struct{})}
				k.first <- struct{}{}
				l.keeper = k
				check(t, l.StoreLog(&raft.Log{Index: 2, Term: 2}))
				synctest.Wait()

				followed := make(chan error, 1)
				go func() { followed <- follow(l) }()
				synctest.Wait()
				if len(followed) > 0 {
					t.Error("it went ahead of the append")
				}
				close(k.resume)
				check(t, <-followed)
			})
		})
	}
}

func second[T any](_ T, err error) error { return err }
