package integration

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store/client"
)

// said counts how often a node has logged something.
func (f *fixture) said(n *procs.Node, what string) int {
	text, err := os.ReadFile(n.Log)
	f.check(err)
	return bytes.Count(text, []byte(what))
}

// digest hashes one node's own copy as of an LSN.
func (f *fixture) digest(n *procs.Node, lsn uint64) uint64 {
	c, err := client.Dial(client.Options{Endpoints: []string{n.ClientAddr}})
	f.check(err)
	defer func() { f.check(c.Close()) }()
	sum := fnv.New64a()
	for item, err := range c.Scan(f.ctx, kv.Span{}, client.Stale(), client.At(lsn)) {
		f.check(err)
		_, _ = fmt.Fprintf(sum, "%q %d %d %s", item.Key, item.ModLSN, item.Version, item.Value) // never fails
	}
	return sum.Sum64()
}

// leaveBehind kills a follower, and writes until the others' logs have passed it.
func (f *fixture) leaveBehind() *procs.Node {
	leader := f.leader()
	behind := f.Nodes[(slices.Index(f.Nodes, leader)+1)%len(f.Nodes)]
	f.check(behind.Kill())
	f.overwrite()
	cuts := f.said(leader, "cut the log")
	f.await("the log to be cut", func() bool {
		_, err := f.client.Put(f.ctx, []byte("filler"), make([]byte, 8<<10))
		f.check(err)
		return f.said(leader, "cut the log") >= cuts+2
	})
	return behind
}

func TestCatchingUpSurvivesACrashOfEitherSide(t *testing.T) {
	for _, crash := range []struct {
		step   string
		sender bool
	}{
		{"receiving a transfer", false}, {"receiving a transfer", true}, {"staged a transfer", true},
		{"installing a transfer", false}, {"installed a transfer", false},
	} {
		t.Run(fmt.Sprint(crash.step, " sender ", crash.sender), func(t *testing.T) {
			f := start(t, 3, "--raft-log-size", "64KiB", "--history-size", "4MiB", "--log-level", "debug")
			f.run("put", "doomed", "v")
			victim := f.leader()
			behind := f.leaveBehind()
			f.run("del", "doomed")
			if !crash.sender {
				victim = behind
			}
			f.check(behind.Start())
			f.await(crash.step, func() bool { return f.said(behind, crash.step) > 0 })
			f.check(victim.Kill())
			f.check(victim.Start())
			f.check(f.Ready(f.ctx))

			last, err := f.client.Put(f.ctx, []byte("after"), nil)
			f.check(err)
			want := f.digest(f.Nodes[0], last.LSN)
			for _, n := range f.Nodes[1:] {
				if f.digest(n, last.LSN) != want {
					t.Errorf("%s differs from %s at LSN %d", n.Name, f.Nodes[0].Name, last.LSN)
				}
			}
			f.await("the stages to be removed", func() bool {
				stages, err := filepath.Glob(filepath.Join(behind.Dir, "state", "staging", "*"))
				return err == nil && len(stages) == 0
			})
		})
	}
}

// memory returns what a process holds apart from mapped files.
func (f *fixture) memory(p *procs.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Pid()))
	if err != nil {
		f.t.Skip("this system has no /proc")
	}
	kib, err := strconv.Atoi(string(regexp.MustCompile(`RssAnon:\s*(\d+)`).FindSubmatch(status)[1]))
	f.check(err)
	return kib << 10
}

func TestFollowersThatStopReadingHoldNothingUp(t *testing.T) {
	const stalled, writes, size = 200, 100, 512 << 10
	f := start(t, 1, "--history-size", "8MiB")
	session, err := f.client.NewSession(f.ctx, "holder", 3*time.Second)
	f.check(err)
	lease, err := session.Acquire(f.ctx, kv.Prefix("data/"))
	f.check(err)
	live, err := replica.Open(f.client, kv.Prefix("data/"), replica.Options{})
	f.check(err)
	defer func() { f.check(live.Close()) }()

	greeted := make(chan struct{}, stalled)
	for range stalled {
		go func() {
			_ = f.client.Exchange(f.ctx, &kvpb.FollowRequest{FromNow: true}, nil, func(*kvpb.FollowBatch) error {
				greeted <- struct{}{}
				<-f.ctx.Done()
				return f.ctx.Err()
			})
		}()
	}
	for range stalled {
		<-greeted
	}
	var last kv.Result
	for i := range writes {
		last, err = lease.Put(f.ctx, fmt.Append(nil, "data/", i%4), make([]byte, size))
		f.check(err)
	}
	f.check(live.WaitFor(f.ctx, last.LSN))
	f.check(lease.Context().Err())
	// A queue for each follower would hold 10 GB by now.
	if used := f.memory(f.Nodes[0].Process); used > stalled*writes*size/10 {
		t.Errorf("the node holds %d MiB", used>>20)
	}
}
