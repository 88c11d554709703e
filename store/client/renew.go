package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// maxPatience is the longest that a renewal waits for one member before it
	// also asks the next.
	maxPatience = time.Second
	// maxRenewalsInFlight bounds the unanswered attempts of one renewal. At the
	// bound it waits for one of them.
	maxRenewalsInFlight = 8
)

var errRenewalLate = fmt.Errorf("%w: a renewal was not answered in time", kv.ErrUnavailable)

// Renew restarts the TTL of the session that holds the lease with the given
// fence, or fails with [kv.ErrFenced]. It is for a lease that no [Session] of
// this process looks after.
func (c *Client) Renew(ctx context.Context, fence kv.Fence) error {
	_, err := c.renew(ctx, &kvpb.RenewSession{Fence: convert.FencePB(fence)}, maxPatience)
	return err
}

// renewal is one answered attempt.
type renewal struct {
	member *member
	sent   time.Time
	resp   *kvpb.Response
}

// renew returns the first attempt that succeeds. Renewing twice does no harm,
// so it need not choose between a member that is slow and one that is frozen:
// when its patience runs out it asks the next, and takes either answer.
func (c *Client) renew(ctx context.Context, renew *kvpb.RenewSession, patience time.Duration) (renewal, error) {
	req := &kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: renew}}
	r := retry{client: c}
	if err := r.interrupted(ctx); err != nil {
		return renewal{}, err
	}
	answers := make(chan renewal, maxRenewalsInFlight)
	next := time.NewTimer(0)
	defer next.Stop()
	var awaited *member // of the latest attempt, until one fails
	var inFlight []*member
	for {
		select {
		case <-next.C:
			if awaited != nil {
				c.members.blame(awaited, errRenewalLate)
			}
			if len(inFlight) < maxRenewalsInFlight {
				m, sent := c.members.current(), time.Now()
				m.Call(req, func(resp *kvpb.Response) { answers <- renewal{m, sent, resp} })
				awaited, inFlight = m, append(inFlight, m)
				next.Reset(patience)
			}
			continue
		case answer := <-answers:
			i := slices.Index(inFlight, answer.member)
			inFlight = slices.Delete(inFlight, i, i+1)
			err := backend.DecodeError(answer.resp.GetError())
			if err == nil {
				return answer, nil
			}
			c.members.blame(answer.member, err)
			pause, again := r.next(err)
			if !again {
				return renewal{}, err
			}
			r.unknown = r.unknown || errors.Is(err, kv.ErrOutcomeUnknown)
			awaited = nil
			next.Reset(min(pause, patience/4))
			continue
		case <-ctx.Done():
		case <-c.ctx.Done():
		}
		r.unknown = r.unknown || inDoubt(req, inFlight, answers)
		return renewal{}, r.interrupted(ctx)
	}
}

// inDoubt takes back the attempts that were not sent, and reports whether any of
// the others may have renewed.
func inDoubt(req *kvpb.Request, inFlight []*member, answers <-chan renewal) bool {
	for range slices.DeleteFunc(inFlight, func(m *member) bool { return m.withdraw(req) }) {
		select {
		case answer := <-answers:
			if !errors.Is(backend.DecodeError(answer.resp.GetError()), kv.ErrUnavailable) {
				return true
			}
		default:
			return true
		}
	}
	return false
}
