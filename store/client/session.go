package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// closeTimeout bounds how long Session.Close tries to reach the store. It
// outlasts an election.
const closeTimeout = 3 * time.Second

// Session is one process's liveness. It renews itself each third of its TTL.
// Its leases end with it, and so do keys that were put with its ID.
type Session struct {
	client *Client
	id     kv.SessionID
	ttl    time.Duration

	ctx    context.Context
	cancel context.CancelCauseFunc
	// renewing is a child of ctx that Abandon ends early.
	renewing     context.Context
	stopRenewing context.CancelFunc
	// letGo is set by the first of Close and Abandon.
	letGo atomic.Bool

	// lostLSN is the latest LSN at which the store says that a lease was lost.
	lostLSN atomic.Uint64
	audit   wake.Signal // signalled when lostLSN has been stored

	mu     sync.Mutex
	leases map[kv.Fence]*Lease // the live ones
	cause  error               // why the session ended; nil until then
}

// SessionOption configures [Client.NewSession].
type SessionOption func(*sessionOptions)

type sessionOptions struct{ metadata []byte }

// Metadata attaches bytes, such as an address, that [Client.Sessions] shows.
func Metadata(metadata []byte) SessionOption {
	return func(o *sessionOptions) { o.metadata = bytes.Clone(metadata) }
}

// NewSession opens a session that the store ends once it has gone unrenewed
// for ttl. The name is a label, and need not be unique. Ctx bounds only the opening.
func (c *Client) NewSession(ctx context.Context, name string, ttl time.Duration, opts ...SessionOption) (*Session, error) {
	var o sessionOptions
	for _, opt := range opts {
		opt(&o)
	}
	open := &kvpb.OpenSession{Name: name, TtlMs: ttl.Milliseconds(), Metadata: o.metadata}
	s := &Session{
		client: c, ttl: ttl.Truncate(time.Millisecond),
		audit: wake.New(), leases: make(map[kv.Fence]*Lease),
	}
	sent, err := s.open(ctx, open)
	for errors.Is(err, kv.ErrSessionEnded) {
		sent, err = s.open(ctx, open)
	}
	if err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.renewing, s.stopRenewing = context.WithCancel(s.ctx)
	if !c.spawn(func() { s.keepAlive(sent) }) || !c.spawn(s.auditLeases) {
		s.end(errClosed)
	}
	return s, nil
}

// open returns the time from which the new session's TTL counts. If opening
// took long, as across an election, a renewal gives the session a fresh start.
func (s *Session) open(ctx context.Context, open *kvpb.OpenSession) (time.Time, error) {
	sent := time.Now()
	resp, err := s.client.do(ctx, &kvpb.Request{Op: &kvpb.Request_OpenSession{OpenSession: open}}, nil)
	if err != nil {
		return time.Time{}, err
	}
	s.id = kv.SessionID(only(resp.GetSessions()).GetId())
	if time.Since(sent) < s.ttl/3 {
		return sent, nil
	}
	answer, err := s.renew(ctx)
	return answer.sent, err
}

func (s *Session) renew(ctx context.Context) (renewal, error) {
	// A renewal has two thirds of the TTL, which leaves time for four members.
	answer, err := s.client.renew(ctx, &kvpb.RenewSession{Session: uint64(s.id)}, min(s.ttl/6, maxPatience))
	if err == nil && only(answer.resp.GetSessions()).GetChosen() {
		s.letGo.Store(true) // the id is no longer ours to end
		err = fmt.Errorf("%w: its id %d now belongs to another", kv.ErrSessionEnded, s.id)
	}
	return answer, err
}

// keepAlive renews the session, and ends it a TTL after the last confirmed
// renewal was sent. The store counts from a later moment, when it applied that
// renewal, so the holder gives up first.
func (s *Session) keepAlive(sent time.Time) {
	ctx, cancel := within(s.ctx, s.client.ctx)
	defer cancel()
	for {
		term, endTerm := context.WithDeadline(ctx, sent.Add(s.ttl))
		answer, err := s.renewAt(term, sent.Add(s.ttl/3))
		if errors.Is(err, kv.ErrDenied) {
			err = fmt.Errorf("%w: it cannot be renewed: %w", kv.ErrSessionEnded, err)
		} else if err != nil && !errors.Is(err, kv.ErrSessionEnded) {
			<-term.Done()
			err = fmt.Errorf("%w: no renewal was confirmed within the TTL of %v", kv.ErrSessionEnded, s.ttl)
		}
		endTerm()
		switch {
		case ctx.Err() != nil:
			s.end(context.Cause(ctx))
			return
		case err != nil:
			s.client.log.Warn("session lost", "session", s.id, "reason", err)
			s.end(err)
			return
		}
		sent = answer.sent
		s.lostLSN.Store(only(answer.resp.GetSessions()).GetLeaseLostLsn())
		s.audit.Raise()
	}
}

// renewAt renews once it is due, unless the session is abandoned.
func (s *Session) renewAt(ctx context.Context, due time.Time) (renewal, error) {
	ctx, cancel := within(ctx, s.renewing)
	defer cancel()
	timer := time.NewTimer(time.Until(due))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return s.renew(ctx)
}

// end ends the session in this process. Leases go first, so that whoever sees
// the session's context end finds theirs ended too.
func (s *Session) end(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cause != nil {
		return
	}
	s.cause = cause
	for _, lease := range s.leases {
		lease.lose(cause)
	}
	clear(s.leases)
	s.cancel(cause)
}

// ID returns the session's id, for [kv.Op.Session] and [Lease.Transfer].
func (s *Session) ID() kv.SessionID { return s.id }

// Context returns a context that ends with the session. Its [context.Cause]
// matches [kv.ErrSessionEnded] or, if the client was closed, [kv.ErrClosed].
func (s *Session) Context() context.Context { return s.ctx }

// Close ends the session, with its leases and keys. If the store cannot be
// reached within a few seconds, Close says so and the session is left to expire.
func (s *Session) Close() error {
	s.end(fmt.Errorf("%w: it was %w", kv.ErrSessionEnded, kv.ErrClosed))
	if s.letGo.Swap(true) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), min(s.ttl, closeTimeout))
	defer cancel()
	return s.client.EndSession(ctx, s.id)
}

// Abandon stops renewing the session without ending it, so that it expires
// unless another process renews it with [Client.Renew]. Its contexts end when
// its TTL runs out. A later Close ends them at once, and does not tell the store.
func (s *Session) Abandon() {
	s.letGo.Store(true)
	s.stopRenewing()
}

// EndSession ends any session, with its leases and keys. One that has ended
// already is no error. A [Session] of this process is ended by its Close.
func (c *Client) EndSession(ctx context.Context, id kv.SessionID) error {
	end := &kvpb.EndSession{Session: uint64(id)}
	return c.command(ctx, &kvpb.Request{Op: &kvpb.Request_EndSession{EndSession: end}})
}

// Sessions returns the store's sessions in the order of their ids. A token is
// shown only its own.
func (c *Client) Sessions(ctx context.Context) ([]kv.Session, error) {
	var sessions []kv.Session
	for list := new(kvpb.ListSessions); ; {
		resp, err := c.do(ctx, &kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: list}}, nil)
		if err != nil {
			return nil, err
		}
		sessions = append(sessions, convert.Each(resp.GetSessions(), convert.Session)...)
		if !resp.GetMore() || len(resp.GetSessions()) == 0 {
			return sessions, nil
		}
		list = &kvpb.ListSessions{After: uint64(sessions[len(sessions)-1].ID)}
	}
}

// only returns the one message of a response's list, or nil if there is none.
func only[M any](list []*M) *M {
	if len(list) == 0 {
		return nil
	}
	return list[0]
}
