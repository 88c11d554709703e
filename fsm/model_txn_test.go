package fsm

import (
	"bytes"
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// modelTxn runs a transaction on its own copy of all keys.
type modelTxn struct {
	model    *model
	keys     keyspace
	owned    []*modelRange
	read     []kv.Span
	writes   uint32
	ordinals map[string]uint32 // of each key's last write
}

func (m *model) begin(at uint64) *modelTxn {
	return &modelTxn{model: m, keys: maps.Clone(m.past[at]), ordinals: map[string]uint32{}}
}

func (m *model) transact(txn *kvpb.Txn, resp *kvpb.Response) (refusal code) {
	t := m.begin(m.lsn)
	for _, fence := range txn.Fences {
		r := m.leased(fence)
		if r == nil {
			return kvpb.Error_CODE_FENCED
		}
		t.owned = append(t.owned, r)
	}
	if resp.Txn, refusal = t.run(txn); refusal == accepted {
		before := m.lsn
		t.commit()
		resp.Txn.Undone = len(t.ordinals) > 0 && m.lsn == before
	}
	return refusal
}

func (t *modelTxn) commit() {
	m := t.model
	for key, ordinal := range t.ordinals {
		change := &kvpb.Change{Item: t.keys[key], Previous: m.keys()[key], Ordinal: ordinal}
		if change.Item == nil && change.Previous == nil {
			continue
		}
		if change.Item == nil {
			change.Item, change.Deleted = &kvpb.Item{Key: []byte(key), ModLsn: m.lsn + 1}, true
		}
		rec := m.emit(m.rangeOf([]byte(key)))
		rec.Changes = append(rec.Changes, change)
	}
	m.commit(t.keys)
}

func (t *modelTxn) run(txn *kvpb.Txn) (*kvpb.TxnResult, code) {
	result, branch := &kvpb.TxnResult{Succeeded: true}, txn.ThenOps
	if slices.ContainsFunc(txn.Compares, t.fails) {
		result.Succeeded, branch = false, txn.ElseOps
	}
	for _, op := range branch {
		done := new(kvpb.OpResult)
		if refusal := t.do(op, done); refusal != accepted {
			return nil, refusal
		}
		for i, item := range done.Items {
			if op.KeysOnly {
				done.Items[i] = withoutValue(item)
			}
		}
		result.Ops = append(result.Ops, done)
	}
	return result, accepted
}

func withoutValue(item *kvpb.Item) *kvpb.Item {
	return &kvpb.Item{Key: item.Key, CreateLsn: item.CreateLsn, ModLsn: item.ModLsn, Version: item.Version, Session: item.Session}
}

func target(key []byte, span *kvpb.Span) kv.Span {
	if span == nil {
		return kv.Only(key)
	}
	return convert.Span(span).Clip()
}

func (t *modelTxn) find(span kv.Span) []*kvpb.Item {
	t.read = append(t.read, span)
	return t.keys.in(span)
}

func (t *modelTxn) fails(c *kvpb.Compare) bool {
	items := t.find(target(c.Key, c.Span))
	if len(items) == 0 {
		if c.Field == kvpb.Compare_FIELD_VALUE {
			return true
		}
		items = []*kvpb.Item{{}}
	}
	return slices.ContainsFunc(items, func(item *kvpb.Item) bool {
		order := map[kvpb.Compare_Field]int{
			kvpb.Compare_FIELD_VALUE:      bytes.Compare(item.Value, c.Value),
			kvpb.Compare_FIELD_VERSION:    cmp.Compare(item.Version, c.Number),
			kvpb.Compare_FIELD_CREATE_LSN: cmp.Compare(item.CreateLsn, c.Number),
			kvpb.Compare_FIELD_MOD_LSN:    cmp.Compare(item.ModLsn, c.Number),
			kvpb.Compare_FIELD_SESSION:    cmp.Compare(item.Session, c.Number),
		}[c.Field]
		return !map[kvpb.Compare_Relation]bool{
			kvpb.Compare_RELATION_EQUAL: order == 0, kvpb.Compare_RELATION_NOT_EQUAL: order != 0,
			kvpb.Compare_RELATION_LESS: order < 0, kvpb.Compare_RELATION_GREATER: order > 0,
		}[c.Relation]
	})
}

func (t *modelTxn) do(op *kvpb.Op, result *kvpb.OpResult) (refusal code) {
	if op.Kind == kvpb.Op_KIND_TXN {
		result.Txn, refusal = t.run(op.Txn)
		return refusal
	}
	span := target(op.Key, op.Span)
	items := t.find(span)
	if op.Kind == kvpb.Op_KIND_GET || op.Kind == kvpb.Op_KIND_SCAN {
		if result.Items = items; op.Limit != 0 && uint64(len(items)) > op.Limit {
			result.Items, result.More = items[:op.Limit], true
		}
		return accepted
	}
	for _, r := range t.model.live(span) {
		if (r.holder != 0 || r.guarded) && !slices.Contains(t.owned, r) {
			return kvpb.Error_CODE_LEASED
		}
	}
	if op.Previous {
		result.Items = items
	}
	switch op.Kind {
	case kvpb.Op_KIND_PUT:
		if op.Session != 0 && t.model.session(op.Session) == nil {
			return kvpb.Error_CODE_SESSION_ENDED
		}
		t.put(op.Key, op.Value, op.Session)
	case kvpb.Op_KIND_ADD:
		old, sum := t.keys[string(op.Key)], new(big.Int)
		if _, ok := sum.SetString(string(old.GetValue()), 10); old == nil {
			sum.SetInt64(0)
		} else if !ok {
			return kvpb.Error_CODE_INVALID
		}
		if !sum.Add(sum, big.NewInt(op.Delta)).IsInt64() {
			return kvpb.Error_CODE_INVALID
		}
		result.Items = []*kvpb.Item{t.put(op.Key, []byte(sum.String()), old.GetSession())}
	default:
		for _, item := range items {
			t.write(item.Key, nil)
			result.Deleted++
		}
	}
	return accepted
}

func (t *modelTxn) put(key, value []byte, session uint64) *kvpb.Item {
	lsn := t.model.lsn + 1
	item := &kvpb.Item{Key: key, Value: value, Session: session, CreateLsn: lsn, ModLsn: lsn, Version: 1}
	if old := t.keys[string(key)]; old != nil && old.CreateLsn != lsn {
		item.CreateLsn, item.Version = old.CreateLsn, t.model.keys()[string(key)].Version+1
	}
	t.write(key, item)
	return item
}

// write deletes key if item is nil.
func (t *modelTxn) write(key []byte, item *kvpb.Item) {
	if t.keys[string(key)] = item; item == nil {
		delete(t.keys, string(key))
	}
	t.ordinals[string(key)] = t.writes
	t.writes++
}
