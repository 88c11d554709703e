package node

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

const (
	// maxQueries bounds the queries that have been taken and not yet answered.
	maxQueries = 32 << 10
	// queryGroup is how many queries share a goroutine and a view. A larger batch
	// is cut, so that it can use several cores and wait for several disk reads.
	queryGroup = 128
	// maxEvaluations bounds the groups that build results at once. Others wait.
	maxEvaluations = 64
)

// queries holds the queries under way. Stale ones queue apart, so as not to wait
// for a quorum.
type queries struct {
	local, confirmed queryQueue
	open             atomic.Int64 // waiting, or being answered
	evaluating       chan struct{}
}

func newQueries() *queries {
	return &queries{
		local: queryQueue{filled: wake.New()}, confirmed: queryQueue{filled: wake.New()},
		evaluating: make(chan struct{}, maxEvaluations),
	}
}

// queryBatch is queries that may be answered after the same quorum round, or at
// once if that is nil.
type queryBatch struct {
	round *consensus.Round
	calls []call
}

// queryQueue holds batches in the order of their arrival.
type queryQueue struct {
	filled wake.Signal

	mu      sync.Mutex
	waiting []queryBatch
	closed  error
}

func (q *queryQueue) add(c call, round *consensus.Round) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed != nil {
		return q.closed
	}
	if last := len(q.waiting) - 1; last >= 0 && q.waiting[last].round == round {
		q.waiting[last].calls = append(q.waiting[last].calls, c)
		return nil
	}
	q.waiting = append(q.waiting, queryBatch{round, []call{c}})
	q.filled.Raise()
	return nil
}

// nextRound returns the round of the first batch, if there is a batch.
func (q *queryQueue) nextRound() (round *consensus.Round, ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return nil, false
	}
	return q.waiting[0].round, true
}

// take removes the first batch.
func (q *queryQueue) take() []call {
	q.mu.Lock()
	defer q.mu.Unlock()
	calls := q.waiting[0].calls
	q.waiting = slices.Delete(q.waiting, 0, 1)
	return calls
}

// close fails what waits, and all later queries.
func (q *queryQueue) close(err error) {
	q.mu.Lock()
	waiting := q.waiting
	q.waiting, q.closed = nil, err
	q.mu.Unlock()
	for _, batch := range waiting {
		failAll(batch.calls, err)
	}
}

func (n *Node) addQuery(c call) (err error) {
	read := c.req.GetRead()
	switch {
	case n.queries.open.Add(1) > maxQueries:
		err = fmt.Errorf("%w: %d queries are under way", kv.ErrOverloaded, maxQueries)
	case n.servesLocally(read.GetStale() || c.req.GetListRanges().GetStale(), read.GetAt()):
		err = n.queries.local.add(c, nil)
	default:
		err = n.queries.confirmed.add(c, n.group.JoinRound())
	}
	if err != nil {
		n.queries.open.Add(-1)
	}
	return err
}

func (n *Node) answerLocal()     { n.answerBatches(&n.queries.local) }
func (n *Node) answerConfirmed() { n.answerBatches(&n.queries.confirmed) }

// answerBatches takes a batch only when its round has ended, so that it is whole.
func (n *Node) answerBatches(q *queryQueue) {
	defer func() { q.close(n.stopped()) }()
	for n.ctx.Err() == nil {
		round, ok := q.nextRound()
		if !ok {
			q.filled.Wait(n.ctx)
			continue
		}
		var index uint64
		var err error
		if round != nil {
			index, err = n.readIndex(n.ctx, round)
		}
		for group := range slices.Chunk(q.take(), queryGroup) {
			n.tasks.Go(func() {
				defer n.queries.open.Add(-int64(len(group)))
				if err != nil {
					failAll(group, err)
				} else if err := n.reach(n.ctx, index); err != nil {
					failAll(group, err)
				} else {
					n.answer(group)
				}
			})
		}
	}
}

// answer evaluates queries against the local state.
func (n *Node) answer(calls []call) {
	n.queries.evaluating <- struct{}{}
	defer func() { <-n.queries.evaluating }()
	view, err := n.view(n.ctx, true)
	if err != nil {
		failAll(calls, err)
		return
	}
	defer view.Close()
	n.counters.Queries.Add(float64(len(calls)))
	reqs := make([]*kvpb.Request, len(calls))
	for i, c := range calls {
		reqs[i] = c.req
	}
	for next := 0; next < len(calls); {
		for _, resp := range view.QuerySome(reqs[next:]) {
			if resp.Error != nil && n.ctx.Err() != nil {
				resp = backend.Failure(n.stopped())
			}
			calls[next].done(resp)
			next++
		}
	}
}
