package fsm

import (
	"bytes"
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

// audit checks that a transfer holds a state that a machine can load. The
// checksum vouches only for the journey, and after an install it is too late:
// the receiver's own state is gone. Its memory grows with the manifest alone.
type audit struct {
	// own has the receiver's gates, and ranges what the transfer brings.
	own, ranges table
	// The sessions and clients that have gone by, and the clients with answers.
	sessions, clients, answered map[uint64]bool
}

// newAudit checks the first frame of a transfer.
func newAudit(first *statepb.Frame, own table) (*audit, error) {
	if first.GetMeta().GetVersion() == 0 || first.Meta.Lsn == 0 || len(first.Keys) > 0 {
		return nil, unsound("does not begin with a manifest")
	}
	var last kv.Span
	for i, span := range convert.Each(first.Resets, convert.Span) {
		if !endsAfter(span, span.Start) || (i > 0 && endsAfter(last, span.Start)) {
			return nil, unsound("resets %v, which is empty or out of order", span)
		}
		last = span
	}
	return &audit{own, newTable(), map[uint64]bool{}, map[uint64]bool{}, map[uint64]bool{}}, nil
}

func unsound(format string, args ...any) error {
	return fmt.Errorf("%w: the transfer %s", kv.ErrDamaged, fmt.Sprintf(format, args...))
}

// admit checks the entries of a later frame.
func (a *audit) admit(frame *statepb.Frame) error {
	for i, key := range frame.Keys {
		record := new(statepb.Record)
		if !a.note(key, frame.Values[i], record) {
			return unsound("has a malformed entry under %.32q", key)
		}
		if key[0] == spaceRecords {
			if err := a.gate(keyNumber(key, 0), keyNumber(key, 1), record); err != nil {
				return err
			}
		}
	}
	return nil
}

// note reports whether an entry has the shape that its space calls for. If it
// is a record, it is left in record.
func (a *audit) note(key, value []byte, record *statepb.Record) bool {
	const numberSize = 8
	if len(key) <= numberSize {
		return false
	}
	decodes := func(numbers int, into proto.Message) bool {
		return len(key) == 1+numbers*numberSize && proto.Unmarshal(value, into) == nil
	}
	switch id := keyNumber(key, 0); key[0] {
	case spaceVersions:
		prefix, lsn := splitVersionKey(key)
		_, _, err := decodeVersion(lsn, value)
		// Each zero is escaped, but for that of the key's end.
		zeros, escaped := bytes.Count(prefix, []byte{0}), bytes.Count(prefix, []byte(escapedZero))
		return err == nil && bytes.HasSuffix(prefix, []byte(keyEnd)) && zeros == escaped+1
	case spaceRecords:
		return decodes(2, record)
	case spaceRanges:
		r := new(statepb.Range)
		return decodes(1, r) && r.Id == id && a.ranges.get(id) == nil && a.ranges.add(r)
	case spaceSessions:
		session := new(statepb.Session)
		a.sessions[id] = true
		return decodes(1, session) && session.Info != nil
	case spaceSessionKeys:
		return true
	case spaceClients:
		a.clients[id] = true
		return decodes(1, new(statepb.Client))
	case spaceAnswers:
		answers := new(statepb.Answers)
		a.answered[id] = true
		return decodes(2, answers) && wellFormedAnswers(answers)
	case spaceReceipts:
		return decodes(sha256.Size/numberSize, new(statepb.Receipt))
	case spaceReceiptTimes:
		return decodes(1+sha256.Size/numberSize, new(statepb.ReceiptTime))
	case spaceTokens:
		token := new(statepb.Token)
		return decodes(1, token) && wellFormedToken(token)
	}
	return false
}

// gate passes a record through the gate at the receiver's own position.
func (a *audit) gate(rangeID, lsn uint64, record *statepb.Record) error {
	r := a.own.get(rangeID)
	if r == nil {
		return nil
	}
	header := kv.Record{RangeID: rangeID, LSN: lsn, Term: record.Term, OwnershipEpoch: record.Epoch}
	if decision := positionOf(r).Classify(header); decision != rangefollow.Apply && decision != rangefollow.SkipReplayed {
		return fmt.Errorf("%w: the transfer's record %d of range %d fails the gate (%v)", kv.ErrFenced, lsn, rangeID, decision)
	}
	return nil
}

// finish checks that the entries fit together.
func (a *audit) finish() error {
	for id := range a.answered {
		if !a.clients[id] {
			return unsound("has answers for client %d, but no such client", id)
		}
	}
	var edge []byte
	for i, id := range a.ranges.byStart.Values() {
		r := a.ranges.get(id)
		if !bytes.Equal(r.Start, edge) || (i > 0 && len(edge) == 0) {
			return unsound("has ranges that do not meet at %.64q", edge)
		}
		if r.Holder != 0 && !a.sessions[r.Holder] {
			return unsound("leases range %d to session %d, but has no such session", id, r.Holder)
		}
		edge = r.End
	}
	if a.ranges.byStart.Len() == 0 || len(edge) > 0 {
		return unsound("has no range for the keys from %.64q", edge)
	}
	return nil
}
