package node

import (
	"fmt"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// Past these bounds a command is refused as overloaded. Renewals have a
	// queue of their own, and go first.
	maxQueuedCommands = 32 << 10
	maxQueuedSize     = 64 << 20
	maxQueuedRenewals = 2 * kv.MaxSessions
	// An entry takes no more commands once it has this size, or once their
	// results could have the other. Every member holds those all at once.
	maxEntrySize    = 1 << 20
	maxEntryResults = 256 << 20
	// crowd is how many commands are worth a sync of their own.
	crowd = 128
)

// commandQueue holds the commands that wait for the next entry.
type commandQueue struct {
	filled, crowded wake.Signal

	mu     sync.Mutex
	urgent []call
	normal []call
	sizes  []int // of normal
	size   int
	closed error
}

func (q *commandQueue) add(c call) error {
	size := proto.Size(c.req)
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.closed != nil:
		return q.closed
	case backend.IsUrgent(c.req) && len(q.urgent) < maxQueuedRenewals:
		q.urgent = append(q.urgent, c)
	case len(q.normal) < maxQueuedCommands && q.size < maxQueuedSize:
		q.normal, q.sizes, q.size = append(q.normal, c), append(q.sizes, size), q.size+size
	default:
		return fmt.Errorf("%w: %d commands wait for the log", kv.ErrOverloaded, len(q.normal))
	}
	if q.filled.Raise(); len(q.normal) >= crowd {
		q.crowded.Raise()
	}
	return nil
}

func (q *commandQueue) isEmpty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.normal)+len(q.urgent) == 0
}

func (q *commandQueue) isCrowded() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.normal) >= crowd
}

// take removes one entry's worth of commands.
func (q *commandQueue) take() []call {
	q.mu.Lock()
	defer q.mu.Unlock()
	n, size, results := 0, 0, 0
	for ; n < len(q.normal) && size < maxEntrySize && results < maxEntryResults; n++ {
		size, results = size+q.sizes[n], results+backend.LargestResult(q.normal[n].req)
	}
	calls := slices.Concat(q.urgent, q.normal[:n])
	q.urgent, q.normal, q.sizes, q.size = nil, slices.Delete(q.normal, 0, n), slices.Delete(q.sizes, 0, n), q.size-size
	return calls
}

// close refuses all that is queued, and all that comes later.
func (q *commandQueue) close(err error) {
	q.mu.Lock()
	calls := slices.Concat(q.urgent, q.normal)
	q.urgent, q.normal, q.closed = nil, nil, err
	q.mu.Unlock()
	failAll(calls, err)
}

// enqueue takes a command on the leader. A nearly full disk refuses only new
// data, so that holders keep their leases and keys can be deleted.
func (n *Node) enqueue(c call) error {
	if err := n.group.RoomForData(); err != nil && backend.Stores(c.req.GetTxn()) {
		return err
	}
	return n.commands.add(c)
}

// propose keeps one entry in flight, holding all that queued during the last.
// So a lone caller waits for nobody, and a crowd shares one sync.
func (n *Node) propose() {
	defer func() { n.commands.close(n.stopped()) }()
	for n.commands.filled.Wait(n.ctx) {
		for calls := n.commands.take(); len(calls) > 0 || n.owesFirstEntry(); calls = n.commands.take() {
			if n.commit(calls) != nil && len(calls) == 0 {
				break
			}
		}
		n.group.Announce()
	}
}

// proposeOverflow puts a second entry in flight when a crowd waits, so that the
// disks sync one while the processors apply the other.
func (n *Node) proposeOverflow() {
	for n.commands.crowded.Wait(n.ctx) {
		for n.commands.isCrowded() && n.ctx.Err() == nil {
			if calls := n.commands.take(); len(calls) > 0 {
				_ = n.commit(calls) // the callers have been told
			}
		}
		n.commands.filled.Raise() // to announce the commit
	}
}

// owesFirstEntry reports whether this member leads and has yet to commit an
// entry of its term, which reads wait for, or the one that names the store.
func (n *Node) owesFirstEntry() bool {
	meta := n.machine.Meta()
	return n.group.IsLeader() && (meta.RaftTerm != n.group.Term() || meta.StoreId == "")
}

func (n *Node) commit(calls []call) error {
	entry := &statepb.Entry{Requests: make([]*kvpb.Request, len(calls))}
	for i, c := range calls {
		entry.Requests[i] = c.req
	}
	if n.machine.Meta().StoreId == "" {
		entry.StoreId = n.cfg.StoreID()
	}
	responses, err := n.group.Propose(entry)
	if err != nil {
		failAll(calls, err)
		return err
	}
	n.counters.Commands.Add(float64(len(calls)))
	for i, c := range calls {
		c.done(responses[i])
	}
	return nil
}

// trackLeader sends commands the right way as leaders come and go.
func (n *Node) trackLeader() {
	for more, known := true, ""; more; more = n.group.WaitForLeaderChange() {
		leader := n.group.Leader()
		if leader == n.cfg.ID {
			n.links.forwardTo("")
			n.commands.filled.Raise()
		} else {
			n.links.forwardTo(leader)
		}
		if leader != known && leader != "" {
			n.leaderMet.Raise()
			n.counters.LeaderChanges.Inc()
			name, _ := n.describe(leader)
			n.cfg.Logger.Info("the cluster has a leader", "leader", name, "term", n.group.Term())
		}
		known = leader
	}
}
