package owners

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	ttl = time.Second
	// patience is how long a contender waits for a span before it evicts the holder.
	patience = 1500 * time.Millisecond
	// maxIncrements bounds those of one tenure, before the one that pauses.
	maxIncrements = 12
	thinkTime     = 10 * time.Millisecond
	expiryPoll    = 50 * time.Millisecond
)

// pauses are the ways to lose a lease between a read and its write.
var pauses = []struct {
	name string
	lose func(*tenure, context.Context, *client.Lease) error
}{
	{"expired", (*tenure).expire},
	{"revoked", (*tenure).revoke},
	{"released", (*tenure).release},
	{"transferred", (*tenure).transfer},
	{"won again", (*tenure).winAgain},
}

// tenure is one contender's turn at one span, under a session of its own.
//
// It ends at its first error. After an unknown outcome it must: that write could
// land after the next one under the same fence, and undo it in a correct store.
type tenure struct {
	*owners
	*workload.Caller
	index   int
	session *client.Session
}

func (t *tenure) serve(ctx context.Context) {
	var err error
	if t.session, err = t.open(ctx); err != nil {
		return
	}
	defer expireOrClose(t.session)
	lease, err := t.acquire(ctx)
	if errors.Is(err, kv.ErrLeased) {
		_ = t.revoke(ctx, nil) // races with the holder's writes; the history has the outcome
	}
	for n := t.Rand.IntN(maxIncrements); err == nil && n >= 0; n-- {
		err = t.increment(ctx, lease)
	}
	if err == nil {
		t.overstay(ctx, lease)
	}
}

// expireOrClose ends a session. One that cannot be closed expires within its TTL.
func expireOrClose(s *client.Session) { _ = s.Close() }

// overstay reads, loses the lease, and writes. The write's outcome is history.
func (t *tenure) overstay(ctx context.Context, lease *client.Lease) {
	value, err := t.read(ctx)
	if err != nil {
		return
	}
	choice := t.Rand.IntN(len(pauses) + 1)
	if choice == len(pauses) {
		if t.release(ctx, lease) == nil {
			_ = t.write(ctx, value+1, "unfenced", kv.Fence{})
		}
		return
	}
	// If the pause fails, the lease may or may not be over, and epochs decide.
	var stale string
	if pauses[choice].lose(t, ctx, lease) == nil {
		stale = pauses[choice].name
	}
	workload.Sleep(ctx, time.Duration(t.Rand.Int64N(int64(10*thinkTime))))
	_ = t.write(ctx, value+1, stale, lease.Fence())
}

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
		s, err = t.Client.NewSession(ctx, fmt.Sprintf("%s-%d", t.env.Name, t.Process), ttl)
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
	ctx, cancel := context.WithTimeout(ctx, workload.Mixed[t.Rand.IntN(len(workload.Mixed))])
	defer cancel()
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
		w.LSN, w.Refused = result.LSN, errors.Is(err, kv.ErrFenced) || errors.Is(err, kv.ErrLeased)
		return err
	})
	return err
}

func (t *tenure) chore(name string, call func() error) error {
	_, err := t.chores.Do(t.Process, name, t.index, func(*int) error { return call() })
	return err
}
