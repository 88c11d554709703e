package fsm

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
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
	if len(b.sessions) >= kv.MaxSessions {
		return backend.Exceeded("number of sessions", kv.MaxSessions)
	}
	b.meta.LastSession++
	id := b.meta.LastSession
	b.sessions[id] = &statepb.Session{Owner: owner, Info: &kvpb.Session{Id: id, Name: cmd.Name, Metadata: cmd.Metadata, TtlMs: cmd.TtlMs}}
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

// endSession deletes a session's keys and ends its leases, under one LSN. It is
// the one write that needs no fence, and nothing refuses it.
func (b *batch) endSession(id uint64) {
	session := b.sessions[id]
	if session == nil {
		return
	}
	var changes []*change
	index := kv.Span{Start: stateKey(spaceSessionKeys, id), End: stateKey(spaceSessionKeys, id+1)}
	for entry := range b.reader.entries(index) {
		key := append([]byte(nil), entry[len(index.Start):]...)
		changes = append(changes, &change{version: version{key: key}, ordinal: uint32(len(changes))})
	}
	for _, c := range changes {
		c.before = b.head(c.key)
	}
	records := b.recordsOf(changes)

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
