package node

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// markInterval is how often a quorum confirms that a follower is current.
	markInterval = time.Second
	// maxUnconfirmed is how many such rounds in a row may fail, as in an
	// election, before the member sends its follower elsewhere.
	maxUnconfirmed = 3
	// maxFollowers bounds the streams that one member serves.
	maxFollowers = 4096
	// An answer costs about as much as a write, however few records it has. Past
	// this many a second for each processor, followers take turns and get more
	// records each, so that they cannot crowd out the writers.
	answersPerProcessor = 1000
	// maxTurnWait keeps a turn from making marks much later.
	maxTurnWait = markInterval / 2
)

// follower is one stream that this member serves.
type follower struct {
	name  string
	spans spanset.Set
	// applied and streamed are LSNs of the store.
	applied, streamed atomic.Uint64
	// token is that of the last acknowledgement.
	token atomic.Uint64
}

// followers is soft state: it is never logged, and is gone with its streams.
type followers struct {
	turns *rate.Limiter

	mu  sync.Mutex
	all map[*follower]struct{}
}

func newFollowers() *followers {
	turns := rate.NewLimiter(rate.Limit(answersPerProcessor*runtime.GOMAXPROCS(0)), maxFollowers/4)
	return &followers{turns: turns, all: map[*follower]struct{}{}}
}

func (fs *followers) awaitTurn(ctx context.Context) {
	turn := fs.turns.Reserve()
	wait := turn.Delay()
	if wait > maxTurnWait {
		turn.Cancel()
	}
	if wait > 0 {
		wake.Sleep(ctx, min(wait, maxTurnWait))
	}
}

func (fs *followers) add(f *follower) error {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if len(fs.all) >= maxFollowers {
		return fmt.Errorf("%w: the member serves %d followers", kv.ErrOverloaded, len(fs.all))
	}
	fs.all[f] = struct{}{}
	return nil
}

func (fs *followers) remove(f *follower) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.all, f)
}

// copies returns how far each follower has come.
func (fs *followers) copies() []fsm.Copy {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	copies := make([]fsm.Copy, 0, len(fs.all))
	for f := range fs.all {
		if f.name != reserved.LagFollower {
			copies = append(copies, fsm.Copy{Spans: f.spans, LSN: f.applied.Load()})
		}
	}
	return copies
}

// Follow implements [backend.Backend]. Nothing is queued for a follower: each
// answer is read from the store when the one before it has been taken.
func (n *Node) Follow(ctx context.Context, req *kvpb.FollowRequest, acks <-chan *kvpb.FollowAck, send func(*kvpb.FollowBatch) error) error {
	if err := backend.ValidateFollow(req); err != nil {
		return err
	}
	f := &follower{name: req.GetName(), spans: spanset.Set{convert.Span(req.GetSpan()).Clip()}}
	for _, span := range req.GetMoreSpans() {
		f.spans = append(f.spans, convert.Span(span).Clip())
	}
	if err := n.followers.add(f); err != nil {
		return n.counted(err)
	}
	defer n.followers.remove(f)
	if err := n.confirm(ctx); err != nil {
		return err
	}
	question, err := n.greet(req, send)
	if err != nil {
		return err
	}
	question.Spans = f.spans
	f.applied.Store(question.After)
	f.streamed.Store(question.After)

	watcher := n.machine.Watch(f.spans...)
	defer watcher.Close()
	var listening sync.WaitGroup
	defer listening.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	listening.Go(func() { f.listen(ctx, acks, watcher) })
	return n.serve(ctx, f, question, watcher, send)
}

// greet says which store this is, and works out where the follower stands in it.
func (n *Node) greet(req *kvpb.FollowRequest, send func(*kvpb.FollowBatch) error) (fsm.Question, error) {
	meta, cursor := n.machine.Meta(), req.GetCursor()
	q := fsm.Question{After: cursor.GetLsn(), Positions: cursor.GetPositions(), Previous: req.GetPrevious(), First: true, Current: true}
	hello := &kvpb.Hello{StoreId: meta.StoreId, Timeline: meta.Timeline, Member: n.cfg.Name}
	if err := send(&kvpb.FollowBatch{Events: []*kvpb.FollowEvent{{Event: &kvpb.FollowEvent_Hello{Hello: hello}}}}); err != nil {
		return q, err
	}
	switch id, timeline := cursor.GetStoreId(), cursor.GetTimeline(); {
	case id != "" && id != meta.StoreId:
		return q, fmt.Errorf("%w: the follower is of store %.64q, and this is %s", kv.ErrWrongStore, id, meta.StoreId)
	case timeline > meta.Timeline:
		return q, fmt.Errorf("%w: the follower is on timeline %d, and this cluster on the older %d", kv.ErrWrongStore, timeline, meta.Timeline)
	case timeline != 0 && timeline < meta.Timeline:
		q.After, q.Positions = 0, nil
	case q.After > meta.Lsn:
		return q, fmt.Errorf("%w: records after LSN %d were asked for, and the store is at %d", kv.ErrFutureLSN, q.After, meta.Lsn)
	case q.After == 0 && req.GetFromNow():
		q.After = meta.Lsn
	}
	return q, nil
}

func (n *Node) serve(ctx context.Context, f *follower, q fsm.Question, watcher *fsm.Watcher, send func(*kvpb.FollowBatch) error) error {
	// All streams tick together, so that they share one quorum round.
	tick := time.NewTimer(wake.UntilTick(markInterval))
	defer tick.Stop()

	for unconfirmed, markDue := 0, true; ; {
		if markDue || n.machine.Meta().Lsn > q.After {
			lsn, err := n.answerFollower(ctx, f, q, watcher, send)
			if err != nil {
				return err
			}
			q = fsm.Question{Spans: q.Spans, Narrow: true, After: lsn, Previous: q.Previous}
		}
		select {
		case <-watcher.Woken():
			markDue = false
			n.followers.awaitTurn(ctx)
		case <-tick.C:
			token := f.token.Load() // the round vouches only for what came before it
			err := n.confirm(ctx)
			if unconfirmed++; err == nil {
				unconfirmed, q.Current, q.Token = 0, true, token
			} else if unconfirmed == maxUnconfirmed {
				return err
			}
			markDue = true
			tick.Reset(wake.UntilTick(markInterval))
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return n.stopped()
		}
	}
}

// answerFollower brings a follower up to the local state, and returns its LSN.
func (n *Node) answerFollower(ctx context.Context, f *follower, q fsm.Question, watcher *fsm.Watcher, send func(*kvpb.FollowBatch) error) (uint64, error) {
	if n.ctx.Err() != nil {
		return 0, n.stopped()
	}
	view, changed := watcher.View()
	q.Changed = changed
	counted := func(batch *kvpb.FollowBatch) error {
		if events := batch.Events; len(events) > 0 {
			last := events[len(events)-1]
			f.streamed.Store(max(f.streamed.Load(), last.GetRecord().GetLsn(), last.GetMark().GetLsn()))
		}
		return send(batch)
	}
	return view.Meta().Lsn, streamSpan(ctx, n, view, f.spans.Hull(), counted, func(send func(*kvpb.FollowBatch) error) error { return view.Answer(q, send) })
}

func (f *follower) listen(ctx context.Context, acks <-chan *kvpb.FollowAck, watcher *fsm.Watcher) {
	for {
		select {
		case ack := <-acks:
			// A late acknowledgement must not rewind it, nor a wild one outrun the stream.
			f.applied.Store(max(f.applied.Load(), min(ack.GetAppliedLsn(), f.streamed.Load())))
			f.token.Store(ack.GetToken())
			if ack.GetWantedLsn() != 0 {
				watcher.Want(ack.GetWantedLsn())
			}
		case <-ctx.Done():
			return
		}
	}
}
