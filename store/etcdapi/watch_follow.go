package etcdapi

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow"
)

const (
	// watchReach is how many LSNs ahead of the last watch another may be and still
	// share its pass. It bounds the history that is read again for nobody.
	watchReach = 4096
	// watchPause, for each watch of a stream, is waited between passes. Beginning
	// one sorts every span, so a run of creations should share it.
	watchPause = 2 * time.Microsecond
)

// errWatchesChanged ends a pass that has done no wrong.
var errWatchesChanged = errors.New("the stream's watches have changed")

// watchPass is one follow stream, which feeds the watches that are furthest behind.
// Usually that is all of them, and it lasts until one is created or cancelled.
// Otherwise it lasts until they have caught up with the next.
//
// A follower for each watch was simpler, and cost three goroutines and a read of
// the store each second, for each.
type watchPass struct {
	stream  *watchStream
	watches []*watch
	// Every watch of the pass is at from or later. Those left out are at until or later.
	from, until uint64
	acks        chan *kvpb.FollowAck
	cancel      context.CancelFunc

	// A pass that is outdated ends as soon as it has delivered, and no sooner, so
	// that a run of creations cannot starve the watches. The stream's mu guards both.
	outdated, delivered bool
}

// follow runs one pass after another, until the stream must end.
func (s *watchStream) follow(ctx context.Context) error {
	for ctx.Err() == nil {
		passCtx, cancel := context.WithCancel(ctx)
		pass := s.plan(cancel)
		if pass == nil {
			cancel()
			s.changed.Wait(ctx)
			continue
		}
		err := pass.run(passCtx)
		interrupted := passCtx.Err() != nil
		cancel()
		if !interrupted && !errors.Is(err, errWatchesChanged) {
			return err
		}
		select {
		case <-time.After(time.Duration(len(pass.watches)) * watchPause):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// plan returns the next pass, or nil if there is nothing to follow.
func (s *watchStream) plan(cancel context.CancelFunc) *watchPass {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &watchPass{stream: s, from: math.MaxUint64, until: math.MaxUint64, acks: make(chan *kvpb.FollowAck, 1), cancel: cancel}
	reach := uint64(watchReach)
	if s.trimmed {
		reach, s.trimmed = 0, false
	}
	for w := range s.live {
		p.from = min(p.from, w.at)
	}
	for w := range s.live {
		if w.at-p.from <= reach {
			p.watches = append(p.watches, w)
		} else {
			p.until = min(p.until, w.at)
		}
	}
	if len(p.watches) == 0 {
		p = nil
	}
	s.pass = p
	return p
}

// regroup has the watches planned afresh. It needs mu.
func (s *watchStream) regroup() {
	s.changed.Raise()
	if p := s.pass; p != nil {
		if p.outdated = true; p.delivered {
			p.cancel()
		}
	}
}

func (p *watchPass) run(ctx context.Context) error {
	spans := spanset.Of(convert.Each(p.watches, func(w *watch) kv.Span { return w.span })...)
	follower, err := rangefollow.NewFollower(p, spans[0], rangefollow.Options{
		MoreSpans: spans[1:],
		From:      rangefollow.Cursor{LSN: p.from},
		Previous:  slices.ContainsFunc(p.watches, func(w *watch) bool { return w.previous }),
		Name:      "etcd watch",
		// The member is in this process, and there is no other to turn to.
		Silence: time.Hour,
	})
	if err != nil {
		return err
	}
	return follower.Run(ctx, p)
}

// Exchange implements [rangefollow.Source]. The pass sends its own acknowledgements,
// which need no timer.
func (p *watchPass) Exchange(ctx context.Context, req *kvpb.FollowRequest, _ <-chan *kvpb.FollowAck, receive func(*kvpb.FollowBatch) error) error {
	err := p.stream.BackendOf(ctx).Follow(ctx, req, p.acks, receive)
	if errors.Is(err, kv.ErrOverloaded) {
		return rpctypes.ErrGRPCRequestTooManyRequests // the follower would wait it out in silence
	}
	return err
}

// Apply implements [rangefollow.Sink]. It returns when gRPC has taken the responses,
// and nothing more is read meanwhile: that is all that a slow watcher holds.
func (p *watchPass) Apply(events []rangefollow.Event) error {
	s := p.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	// A reset begins an answer, and each answer comes in batches of its own.
	if events[0].Kind == rangefollow.KindReset {
		return p.trim(events[0])
	}
	p.delivered = true
	changes, last := newWatchChanges(events), events[len(events)-1]
	for _, w := range p.watches {
		if !w.ended && w.at < last.LSN {
			if err := s.deliver(w, changes.pick(w)); err != nil {
				return err
			}
			w.at = last.LSN
		}
	}
	p.from = last.LSN
	if err := s.answerProgress(); err != nil {
		return err
	}
	if last.Current {
		p.acknowledge(last.LSN)
		if err := s.notifyProgress(p.watches, last.LSN); err != nil {
			return err
		}
	}
	if p.outdated || last.LSN >= p.until {
		return errWatchesChanged
	}
	return nil
}

// acknowledge replaces any acknowledgement that has not been taken. It needs mu.
func (p *watchPass) acknowledge(applied uint64) {
	select {
	case <-p.acks:
	default:
	}
	ack := &kvpb.FollowAck{AppliedLsn: applied}
	if p.stream.asked > 0 {
		ack.WantedLsn = p.stream.askedAt
	}
	p.acks <- ack
}

// trim ends the watches whose history is gone. The reset says so only of those
// that stand exactly where the pass does. Any that are further on may have lost
// nothing, and find out in a pass that begins where they are.
func (p *watchPass) trim(reset rangefollow.Event) error {
	s := p.stream
	s.trimmed = true
	for _, w := range p.watches {
		switch {
		case w.ended || w.at > p.from || !spanset.Set(reset.Spans).Overlaps(w.span):
		case w.at+1 < w.start && w.at < reset.LSN:
			w.at = min(w.start-1, reset.LSN)
		default:
			if err := s.compacted(w, max(w.floor, oldestKept(w, reset))); err != nil {
				return err
			}
		}
	}
	return errWatchesChanged
}

// oldestKept returns the revision from which a watch like w would work.
func oldestKept(w *watch, reset rangefollow.Event) uint64 {
	var horizon uint64
	for _, r := range reset.Ranges {
		if r.Span.Overlaps(w.span) {
			horizon = max(horizon, r.Horizon)
		}
	}
	if horizon <= w.at {
		// What is gone belonged to ranges that have been split or merged since.
		horizon = reset.LSN
	}
	return horizon + 1
}
