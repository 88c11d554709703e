package fsm

import (
	"bytes"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func (b *batch) session(id uint64) (*statepb.Session, error) {
	if session := b.sessions[id]; session != nil {
		return session, nil
	}
	return nil, fmt.Errorf("%w: there is no session %d", kv.ErrSessionEnded, id)
}

func (b *batch) openSession(cmd *kvpb.OpenSession, owner uint64, resp *kvpb.Response) error {
	if b.sessions[cmd.Id] != nil {
		return nil
	}
	if len(b.sessions) >= kv.MaxSessions {
		return backend.Exceeded("number of sessions", kv.MaxSessions)
	}
	b.meta.LastSession++
	for b.sessions[b.meta.LastSession] != nil { // a caller chose it
		b.meta.LastSession++
	}
	id, renewals := b.meta.LastSession, uint64(0)
	if cmd.Id != 0 {
		// The id may have been in use before. Counting renewals from a new place
		// keeps that session's expiry, if it is on its way, from ending this one.
		id, renewals = cmd.Id, b.meta.LastSession<<32
	}
	b.sessions[id] = &statepb.Session{Owner: owner, Renewals: renewals, Info: &kvpb.Session{
		Id: id, Name: cmd.Name, Metadata: cmd.Metadata, TtlMs: cmd.TtlMs, Chosen: cmd.Id != 0,
	}}
	b.renew(id, resp)
	return nil
}

func (b *batch) renewSession(cmd *kvpb.RenewSession, resp *kvpb.Response) error {
	id := cmd.GetSession()
	if cmd.GetFence() != nil {
		r, err := b.ranges.leasedBy(cmd.GetFence())
		if err != nil {
			return err
		}
		id = r.Holder
	}
	if _, err := b.session(id); err != nil {
		return err
	}
	b.renew(id, resp)
	return nil
}

func (b *batch) renew(id uint64, resp *kvpb.Response) {
	session := b.editSession(id)
	session.Renewals++
	b.renewals = append(b.renewals, renewalOf(session))
	resp.Sessions = []*kvpb.Session{proto.CloneOf(session.Info)}
}

func renewalOf(session *statepb.Session) Renewal {
	return Renewal{Session: session.Info.Id, Count: session.Renewals, TTL: time.Duration(session.Info.TtlMs) * time.Millisecond}
}

func (b *batch) expire(expiry *statepb.Expiry) {
	if session := b.sessions[expiry.Session]; session != nil && session.Renewals == expiry.Renewals {
		b.endSession(expiry.Session)
	}
}

// sessionIndex returns the span of the entries that name a session's keys.
func sessionIndex(id uint64) kv.Span { return kv.Prefix(string(stateKey(spaceSessionKeys, id))) }

// closeSession ends a session on request, and reports it as it last was.
func (b *batch) closeSession(id uint64, resp *kvpb.Response) {
	if session := b.sessions[id]; session != nil {
		resp.Sessions = []*kvpb.Session{proto.CloneOf(session.Info)}
		b.endSession(id)
	}
}

// endSession deletes a session's keys and ends its leases, under one LSN. It is
// the one write that needs no fence, and nothing refuses it.
func (b *batch) endSession(id uint64) {
	session := b.sessions[id]
	if session == nil {
		return
	}
	var changes []*change
	index := sessionIndex(id)
	for entry := range b.reader.entries(index) {
		key := append([]byte(nil), entry[len(index.Start):]...)
		changes = append(changes, &change{version: version{key: key}, ordinal: uint32(len(changes))})
	}
	for _, c := range changes {
		c.before = b.head(c.key)
	}
	records := b.recordsOf(changes, 0)

	if session.Info.Leases > 0 {
		byRange := make(map[uint64]*record, len(records))
		for _, rec := range records {
			byRange[rec.rangeID] = rec
		}
		for r := range b.ranges.overlapping(kv.Span{}) {
			if r.Holder != id {
				continue
			}
			rec := byRange[r.Id]
			if rec == nil {
				rec = recordFor(r)
				records = append(records, rec)
			}
			b.handTo(nil, r, rec)
		}
	}
	b.apply(records)
	b.editSession(id)
	delete(b.sessions, id)
	b.renewals = append(b.renewals, Renewal{Session: id})
}

// checkSessionLimits refuses changes that would attach more to a session than
// its end could delete in one command.
func (b *batch) checkSessionLimits(changes []*change) error {
	type gain struct{ keys, bytes int64 }
	gains := map[uint64]gain{}
	for _, c := range changes {
		if from, to := c.before.session, c.session; from != to {
			gains[from] = gain{gains[from].keys - 1, gains[from].bytes - int64(len(c.key))}
			gains[to] = gain{gains[to].keys + 1, gains[to].bytes + int64(len(c.key))}
		}
	}
	for _, c := range changes {
		switch session, gained := b.sessions[c.session], gains[c.session]; {
		case session == nil:
		case session.Info.Keys+gained.keys > kv.MaxSessionKeys:
			return backend.Exceeded("number of a session's keys", kv.MaxSessionKeys)
		case session.KeyBytes+gained.bytes > kv.MaxSessionKeysSize:
			return backend.Exceeded("size of a session's keys", kv.MaxSessionKeysSize)
		}
	}
	return nil
}

func (b *batch) attachKey(id uint64, key []byte) {
	if id != 0 {
		session := b.editSession(id)
		session.Info.Keys++
		session.KeyBytes += int64(len(key))
		b.set(append(stateKey(spaceSessionKeys, id), key...), nil)
	}
}

func (b *batch) detachKey(id uint64, key []byte) {
	if id != 0 {
		session := b.editSession(id)
		session.Info.Keys--
		session.KeyBytes -= int64(len(key))
		b.delete(append(stateKey(spaceSessionKeys, id), key...))
	}
}

// describeSession lists one session, if it is the principal's.
func (v *View) describeSession(list *kvpb.ListSessions, principal uint64, resp *kvpb.Response) error {
	return v.read(func(r *reader) {
		session := new(statepb.Session)
		if !r.load(stateKey(spaceSessions, list.Only), session) || !access.Owns(principal, session.Owner) {
			return
		}
		resp.Sessions = []*kvpb.Session{session.Info}
		if !list.Keys {
			return
		}
		index := sessionIndex(list.Only)
		for entry := range r.entries(index) {
			if key := entry[len(index.Start):]; !reserved.Is(key) {
				resp.SessionKeys = append(resp.SessionKeys, bytes.Clone(key))
			}
		}
	})
}

// Renewals returns the latest sign of life of every session.
func (v *View) Renewals() (renewals []Renewal, err error) {
	err = v.read(func(r *reader) {
		for _, data := range r.entries(spaceSpan(spaceSessions)) {
			if session := new(statepb.Session); r.decode(data, session) {
				renewals = append(renewals, renewalOf(session))
			}
		}
	})
	return renewals, err
}
