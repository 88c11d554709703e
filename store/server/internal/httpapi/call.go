package httpapi

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/web"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// retryPause is the wait between attempts, which last until the request's timeout.
const retryPause = 25 * time.Millisecond

// call is one HTTP request.
//
// It does not write through a client, whose retries rest on an id that costs a
// log entry to register. But curl knows only one member, so it should sit out an
// election: a call repeats what is safe to repeat without an id.
type call struct {
	w     http.ResponseWriter
	r     *http.Request
	store backend.Backend
	query *query
	share share
	// gathered is a watch's, apart so that watches cannot starve other requests.
	gathered share
}

// deadline returns a context that ends at the request's timeout, unless the timer
// is stopped before.
func (c *call) deadline() (ctx context.Context, timer *time.Timer, release func()) {
	ctx, cancel := context.WithCancelCause(c.r.Context())
	timer = time.AfterFunc(c.query.timeout, func() {
		cancel(fmt.Errorf("%w: no quorum answered within %v", kv.ErrUnavailable, c.query.timeout))
	})
	return ctx, timer, func() {
		timer.Stop()
		cancel(nil)
	}
}

// passes reports whether err may be over in a moment. Waiting would only add to overload.
func passes(err error) bool {
	return errors.Is(err, kv.ErrUnavailable) && !errors.Is(err, kv.ErrOverloaded) && !errors.Is(err, backend.ErrNoSpace)
}

// pause reports whether there is time for another attempt.
func pause(ctx context.Context) bool {
	select {
	case <-time.After(retryPause):
		return true
	case <-ctx.Done():
		return false
	}
}

// do runs a query or a command, and sets the headers that describe its answer.
func (c *call) do(req *kvpb.Request) (*kvpb.Response, error) {
	command := !backend.IsQuery(req)
	if command {
		// Once it has run, it is too late to refuse it for the size of its answer.
		if err := errors.Join(c.share.grow(backend.LargestResult(req)), c.identify(req)); err != nil {
			return nil, err
		}
	}
	resp, err := c.settle(req)
	if resp.GetReplayed() {
		c.w.Header().Set("Idempotent-Replayed", "true")
	}
	if err == nil && !command {
		err = c.share.grow(proto.Size(resp))
	}
	if err != nil {
		return nil, err
	}
	c.setLSN(resp.GetLsn())
	return resp, nil
}

func (c *call) setLSN(lsn uint64) { c.w.Header().Set("Rangestore-Lsn", strconv.FormatUint(lsn, 10)) }

// identify gives a command the request's Idempotency-Key. A renewal takes none:
// it does no harm twice, and a replayed one would claim time that it never got.
func (c *call) identify(req *kvpb.Request) error {
	keys := c.r.Header.Values("Idempotency-Key")
	if len(keys) == 0 || req.GetRenewSession() != nil {
		return nil
	}
	if len(keys) > 1 {
		return invalid("the header Idempotency-Key appears twice")
	}
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(req)
	if err != nil {
		return invalid("%v", err)
	}
	fingerprint := sha256.Sum256(append([]byte(c.r.Pattern+"\n"), encoded...))
	req.Idempotency = &kvpb.Idempotency{Key: []byte(strings.Trim(keys[0], `"`)), Fingerprint: fingerprint[:]}
	return nil
}

// settle makes attempts until one is answered. After an attempt of unknown
// outcome, only the state machine's own refusal can say that nothing was written.
func (c *call) settle(req *kvpb.Request) (*kvpb.Response, error) {
	ctx, _, release := c.deadline()
	defer release()
	repeatable := backend.IsQuery(req) || req.Idempotency != nil || req.GetRenewSession() != nil
	for inDoubt := false; ; req = proto.CloneOf(req) { // a backend may keep and change what it is given
		resp := attempt(ctx, c.store, req)
		err := backend.DecodeError(resp.GetError())
		if err == nil || resp.GetError().GetDecided() {
			return resp, err
		}
		unknown := errors.Is(err, kv.ErrOutcomeUnknown)
		inDoubt = inDoubt || unknown && !backend.IsQuery(req)
		switch {
		case (passes(err) || unknown && repeatable) && pause(ctx):
			continue
		case inDoubt && !unknown:
			err = fmt.Errorf("%w: an attempt went unanswered, and then: %s", kv.ErrOutcomeUnknown, err.Error())
		case !inDoubt && unknown:
			err = fmt.Errorf("%w: no answer came: %s", kv.ErrUnavailable, err.Error())
		}
		return nil, err
	}
}

func attempt(ctx context.Context, store backend.Backend, req *kvpb.Request) *kvpb.Response {
	answer := make(chan *kvpb.Response, 1)
	store.Call(req, func(resp *kvpb.Response) { answer <- resp })
	select {
	case resp := <-answer:
		return resp
	case <-ctx.Done():
	}
	if len(answer) > 0 { // both were ready, and an answer says more
		return <-answer
	}
	if backend.IsQuery(req) {
		return backend.Failure(context.Cause(ctx))
	}
	why := strings.TrimPrefix(context.Cause(ctx).Error(), kv.ErrUnavailable.Error()+": ")
	return backend.Failure(fmt.Errorf("%w: %s", kv.ErrOutcomeUnknown, why))
}

// done is the answer of a command that has nothing else to say.
type done struct {
	LSN uint64 `json:"lsn"`
}

// command runs req, and answers with the LSN that it took or saw.
func (c *call) command(req *kvpb.Request) error {
	resp, err := c.do(req)
	if err != nil {
		return err
	}
	return web.WriteJSON(c.w, http.StatusOK, done{resp.GetLsn()})
}
