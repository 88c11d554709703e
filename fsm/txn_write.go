package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// transact decides a transaction and applies its records.
func (b *batch) transact(txn *kvpb.Txn, resp *kvpb.Response) error {
	owned, err := b.ranges.admit(txn.GetFences())
	if err != nil {
		b.noteRefusal(txn.GetFences())
		return err
	}
	t := transaction{reader: b.reader, history: b.history(), at: latest, comparesFirst: txn.GetComparesFirst(), batch: b, owned: owned}
	if resp.Txn, err = t.run(txn); err != nil {
		return err
	}
	changes := t.pending.net()
	if err := cmp.Or(t.pending.roomFor(0), b.checkSessionLimits(changes)); err != nil {
		return err
	}
	resp.Txn.Undone = t.pending.writes > 0 && len(changes) == 0
	b.apply(b.recordsOf(changes, owned.first()))
	return nil
}

// writeKey runs a put, delete or add. Ownership is checked even if the key turns
// out to be absent, so that a refusal does not depend on the data.
func (t *transaction) writeKey(op *kvpb.Op, result *kvpb.OpResult) error {
	if err := cmp.Or(t.visit(), t.owned.mayWrite(t.batch.ranges.holdingLikely(t.owned.first(), op.Key))); err != nil {
		return err
	}
	if op.Kind == kvpb.Op_KIND_ADD {
		return t.add(op, result)
	}
	if op.Previous {
		if err := t.report(t.get(op.Key), op, result); err != nil {
			return err
		}
	}
	before := t.head(op.Key)
	if op.Kind == kvpb.Op_KIND_DELETE {
		t.delete(op.Key, before, result)
		return nil
	}
	if op.Session != 0 {
		if _, err := t.batch.session(op.Session); err != nil {
			return err
		}
	}
	if (op.KeepValue || op.KeepSession) && !before.exists() {
		return fmt.Errorf("%w: key %.64q has no value or session to keep", kv.ErrNotFound, op.Key)
	}
	value, session := op.Value, op.Session
	if op.KeepSession {
		session = before.session
	}
	if op.KeepValue {
		// The size of the request does not bound such values.
		if err := t.pending.roomFor(before.size); err != nil {
			return err
		}
		value = bytes.Clone(t.get(op.Key).value)
	}
	t.put(op.Key, before, value, session)
	return nil
}

func (t *transaction) add(op *kvpb.Op, result *kvpb.OpResult) (err error) {
	old := t.get(op.Key)
	var n int64
	if old.exists() {
		if n, err = strconv.ParseInt(string(old.value), 10, 64); err != nil {
			return fmt.Errorf("%w: cannot add to key %.64q: its value %.32q is not a 64-bit decimal integer",
				kv.ErrInvalid, op.Key, old.value)
		}
	}
	if (op.Delta > 0 && n > math.MaxInt64-op.Delta) || (op.Delta < 0 && n < math.MinInt64-op.Delta) {
		return fmt.Errorf("%w: adding %d to %d at key %.64q overflows", kv.ErrInvalid, op.Delta, n, op.Key)
	}
	return t.report(t.put(op.Key, old.head, strconv.AppendInt(nil, n+op.Delta, 10), old.session), op, result)
}

func (t *transaction) deleteSpan(op *kvpb.Op, result *kvpb.OpResult) error {
	span := requestSpan(op.Span)
	for r := range t.batch.ranges.overlapping(span) {
		if err := t.owned.mayWrite(r); err != nil {
			return err
		}
		// Crossing a boundary is a visit, or empty ranges would be free work.
		if span.Contains(r.End) {
			if err := t.visit(); err != nil {
				return err
			}
		}
	}
	var doomed []version
	size := 0
	err := t.each(span, func(v version) (bool, error) {
		size += len(v.key)
		if err := t.pending.roomFor(size); err != nil {
			return false, err
		}
		doomed = append(doomed, version{head: v.head, key: v.key})
		if op.Previous {
			return true, t.report(v, op, result)
		}
		return true, nil
	})
	for _, v := range doomed {
		t.delete(v.key, v.head, result)
	}
	return err
}

func (t *transaction) put(key []byte, before head, value []byte, session uint64) version {
	lsn := t.batch.nextLSN()
	v := version{key: key, value: value, head: head{
		modLSN: lsn, createLSN: cmp.Or(before.createLSN, lsn), version: before.version, session: session, size: len(value),
	}}
	if before.modLSN != lsn { // a transaction is one write, however often it puts the key
		v.version++
	}
	t.pending.set(v, before)
	return v
}

func (t *transaction) delete(key []byte, before head, result *kvpb.OpResult) {
	if before.exists() {
		t.pending.set(version{key: key}, before)
		result.Deleted++
	}
}
