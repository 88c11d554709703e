package client

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/rpc"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// steerInterval is the least time between two searches for the leader, and the
// most that one takes.
const steerInterval = time.Second

// member is one place to send calls to.
type member struct {
	backend.Backend
	conn     *rpc.Conn // nil for a node in this process
	endpoint string
	index    int
}

// withdraw reports whether req had not been sent yet, and now never will be.
func (m *member) withdraw(req *kvpb.Request) bool {
	return m.conn != nil && m.conn.Withdraw(req)
}

// members chooses where new attempts go. Moving on leaves a member's connection
// open, so the calls in flight on it still get their answers.
type members struct {
	log       hclog.Logger
	all       []*member // fixed before the first call
	chosen    atomic.Pointer[member]
	forwarded wake.Signal // signalled when a command went by way of a follower
}

func newMembers(log hclog.Logger) *members {
	return &members{log: log, forwarded: wake.New()}
}

func (ms *members) add(m *member) {
	m.index = len(ms.all)
	ms.all = append(ms.all, m)
	ms.chosen.CompareAndSwap(nil, m)
}

func (ms *members) current() *member { return ms.chosen.Load() }

// blame moves on from m if err is a failure that another member might not have.
// An overloaded member is kept: the others would forward to the same leader.
func (ms *members) blame(m *member, err error) {
	if errors.Is(err, kv.ErrOverloaded) || !isTransient(err) && !isForeign(err) {
		return
	}
	// Of the many calls that fail together, only the first moves the client.
	if next := ms.all[(m.index+1)%len(ms.all)]; next != m && ms.chosen.CompareAndSwap(m, next) {
		ms.log.Debug("trying another member", "from", m.endpoint, "to", next.endpoint, "reason", err)
	}
}

// steer moves to the leader whenever commands are being forwarded to it.
func (ms *members) steer(ctx context.Context) {
	for {
		select {
		case <-ms.forwarded:
			ms.seekLeader(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// seekLeader asks all members at once, so that a frozen one delays nothing.
func (ms *members) seekLeader(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, steerInterval)
	defer cancel()
	from := ms.current()
	var asking sync.WaitGroup
	for _, m := range ms.all {
		if m == from {
			continue
		}
		asking.Go(func() {
			if leads(ctx, m) && ms.chosen.CompareAndSwap(from, m) {
				ms.log.Debug("moved to the leader", "from", from.endpoint, "to", m.endpoint)
			}
		})
	}
	asking.Wait()
	<-ctx.Done()
}

func leads(ctx context.Context, m *member) bool {
	status, err := m.Status(ctx, &kvpb.StatusRequest{Local: true})
	return err == nil && len(status.GetMembers()) == 1 && status.GetMembers()[0].GetRole() == kvpb.Member_ROLE_LEADER
}

func (ms *members) close() error {
	var errs []error
	for _, m := range ms.all {
		if m.conn != nil {
			errs = append(errs, m.conn.Close())
		}
	}
	return errors.Join(errs...)
}
