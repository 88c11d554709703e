package owners

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	shortTTL = time.Second
	longTTL  = 4 * time.Second
	// patience is how long a contender waits for a span before it evicts the holder.
	patience = 2 * time.Second
	// maxIncrements bounds those of one tenure, before the one that pauses.
	maxIncrements = 6
	thinkTime     = 10 * time.Millisecond
	expiryPoll    = 50 * time.Millisecond
)

// pause is a way to lose a lease between a read and its write.
type pause struct {
	name string
	ttl  time.Duration
	lose func(*tenure, context.Context, *client.Lease) error
	// unfenced leaves the fence off the write, which then only the guard stops.
	unfenced bool
}

var wonAgain = pause{name: "won again", ttl: longTTL, lose: (*tenure).winAgain}

var pauses = []pause{
	{name: "expired", ttl: shortTTL, lose: (*tenure).expire},
	{name: "revoked", ttl: longTTL, lose: (*tenure).revoke},
	{name: "released", ttl: longTTL, lose: (*tenure).release},
	{name: "transferred", ttl: longTTL, lose: (*tenure).transfer},
	wonAgain,
	{name: "unfenced", ttl: longTTL, lose: (*tenure).release, unfenced: true},
}

// tenure is one contender's turn at one span, under a session of its own.
type tenure struct {
	*owners
	*workload.Caller
	index   int
	pause   pause
	session *client.Session
}

// serve increments a few times, and then once more with a pause in the middle.
// It returns nil if the store decided that last write, one way or the other.
func (t *tenure) serve(ctx context.Context) (err error) {
	if t.session, err = t.open(ctx); err != nil {
		return err
	}
	defer expireOrClose(t.session)
	lease, err := t.acquire(ctx)
	if err != nil {
		if errors.Is(err, kv.ErrLeased) {
			_ = t.revoke(ctx, nil) // races with the holder's writes
		}
		return err
	}
	for n := t.Rand.IntN(maxIncrements); err == nil && n >= 0; n-- {
		err = t.increment(ctx, lease)
	}
	inDoubt := errors.Is(err, kv.ErrOutcomeUnknown)

	value, err := t.read(ctx)
	if err != nil {
		return err
	}
	fence, stale := lease.Fence(), t.pause.name
	if err := t.pause.lose(t, ctx, lease); err != nil {
		// The lease may still be good. A write in doubt could then land after the
		// read, and so lose an update in a correct store.
		if inDoubt {
			return err
		}
		stale = ""
	} else if t.pause.unfenced {
		fence = kv.Fence{}
	}
	workload.Sleep(ctx, time.Duration(t.Rand.Int64N(int64(10*thinkTime))))
	if err := t.write(ctx, value+1, stale, fence); !isRefusal(err) {
		return err
	}
	return nil
}

func isRefusal(err error) bool { return errors.Is(err, kv.ErrFenced) || errors.Is(err, kv.ErrLeased) }

// expireOrClose ends a session. One that cannot be closed expires within its TTL.
func expireOrClose(s *client.Session) { _ = s.Close() }

func (t *tenure) expire(ctx context.Context, lease *client.Lease) error {
	t.session.Abandon()
	for workload.Sleep(ctx, expiryPoll) {
		ranges, err := t.Client.Ranges(ctx, lease.Span())
		if err != nil || !slices.ContainsFunc(ranges, func(r kv.Range) bool { return r.Holder == t.session.ID() }) {
			return err
		}
	}
	return ctx.Err()
}

func (t *tenure) revoke(ctx context.Context, _ *client.Lease) error {
	return t.chore("revoke", func() error { return t.Client.Revoke(ctx, t.span(t.index)) })
}

func (t *tenure) release(ctx context.Context, lease *client.Lease) error {
	return t.chore("release", func() error { return lease.Release(ctx) })
}

// transfer leaves the span with an heir, which holds it until the tenure ends.
func (t *tenure) transfer(ctx context.Context, lease *client.Lease) error {
	heir, err := t.open(ctx)
	if err != nil {
		return err
	}
	context.AfterFunc(t.session.Context(), func() { expireOrClose(heir) })
	var fence kv.Fence
	_, err = t.grants.Do(t.Process, "transfer", grant{Span: t.index}, func(g *grant) (err error) {
		fence, err = lease.Transfer(ctx, heir.ID())
		g.Epoch = fence.Epoch
		return err
	})
	if err != nil {
		return err
	}
	inherited, err := heir.Adopt(ctx, fence)
	if err != nil {
		return err
	}
	return t.increment(ctx, inherited)
}

// winAgain leaves the same session holding the same span, so that only the
// epoch tells the old write from a new one.
func (t *tenure) winAgain(ctx context.Context, lease *client.Lease) error {
	if err := t.release(ctx, lease); err != nil {
		return err
	}
	again, err := t.acquire(ctx)
	if err != nil {
		return err
	}
	return t.increment(ctx, again)
}

func (t *tenure) open(ctx context.Context) (s *client.Session, err error) {
	err = t.chore("open-session", func() error {
		s, err = t.Client.NewSession(ctx, fmt.Sprintf("%s-%d", t.env.Name, t.Process), t.pause.ttl)
		return err
	})
	return s, err
}

func (t *tenure) acquire(ctx context.Context) (lease *client.Lease, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = t.grants.Do(t.Process, "acquire", grant{Span: t.index}, func(g *grant) error {
		if lease, err = t.session.Acquire(ctx, t.span(t.index)); err == nil {
			g.Epoch = lease.Fence().Epoch
		}
		return err
	})
	return lease, err
}

func (t *tenure) increment(ctx context.Context, lease *client.Lease) error {
	value, err := t.read(ctx)
	if err != nil {
		return err
	}
	workload.Sleep(ctx, time.Duration(t.Rand.Int64N(int64(2*thinkTime))))
	ctx, cancel := context.WithTimeout(ctx, workload.Mixed[t.Rand.IntN(len(workload.Mixed))])
	defer cancel()
	return t.write(ctx, value+1, "", lease.Fence())
}

func (t *tenure) read(ctx context.Context) (value int, err error) {
	err = t.chore("read", func() error {
		item, err := t.Client.Get(ctx, t.key(t.index, "counter"))
		if errors.Is(err, kv.ErrNotFound) {
			return nil
		}
		if err == nil {
			value, err = strconv.Atoi(string(item.Value))
		}
		return err
	})
	return value, err
}

// write goes around the Lease, which would not even send a write that it knows
// to be late. It leaves a receipt, by which an unknown outcome is resolved.
func (t *tenure) write(ctx context.Context, value int, stale string, fence kv.Fence) error {
	w := write{ID: t.lastID.Add(1), Span: t.index, Epoch: fence.Epoch, Value: value, Stale: stale}
	txn := kv.Txn{Then: []kv.Op{
		kv.Put(t.key(t.index, "counter"), []byte(strconv.Itoa(value))),
		kv.Put(t.key(t.index, strconv.FormatUint(w.ID, 10)), nil),
	}}
	if fence != (kv.Fence{}) {
		txn.Fences = []kv.Fence{fence}
	}
	_, err := t.writes.Do(t.Process, "write", w, func(w *write) error {
		result, err := t.Client.Txn(ctx, txn)
		w.LSN, w.Refused = result.LSN, isRefusal(err)
		return err
	})
	return err
}

func (t *tenure) chore(name string, call func() error) error {
	_, err := t.chores.Do(t.Process, name, t.index, func(*int) error { return call() })
	return err
}
