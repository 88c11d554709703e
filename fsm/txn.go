package fsm

import (
	"bytes"
	"cmp"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// itemOverhead bounds what an item adds to a message beyond its key and value.
const itemOverhead = 32

// transaction evaluates one transaction, for a command or for a query. It
// changes nothing: its writes gather in pending, where its later reads find them.
type transaction struct {
	reader  *reader
	history history
	at      uint64
	// comparesFirst hides the transaction's writes from its compares.
	comparesFirst bool

	// Only a command has a batch, and may write.
	batch   *batch
	owned   fences
	pending pendingChanges

	// Only a query has the cache.
	hot *hotCache
	// Only a query of the past notes what it reads, to check it against the horizons.
	read []kv.Span

	visited, resultSize int
}

func (t *transaction) run(txn *kvpb.Txn) (*kvpb.TxnResult, error) {
	succeeded, err := t.allHold(txn.GetCompares())
	if err != nil {
		return nil, err
	}
	result, branch := &kvpb.TxnResult{Succeeded: succeeded}, txn.GetThenOps()
	if !succeeded {
		branch = txn.GetElseOps()
	}
	result.Ops = make([]*kvpb.OpResult, len(branch))
	for i, op := range branch {
		result.Ops[i] = new(kvpb.OpResult)
		if err := t.do(op, result.Ops[i]); err != nil {
			return nil, err
		}
	}
	return result, nil
}

func (t *transaction) do(op *kvpb.Op, result *kvpb.OpResult) (err error) {
	switch op.Kind {
	case kvpb.Op_KIND_GET:
		return cmp.Or(t.visit(), t.report(t.get(op.Key), op, result))
	case kvpb.Op_KIND_SCAN:
		if op.Selection != nil {
			return t.scanSelection(op, result)
		}
		return t.each(requestSpan(op.Span), func(v version) (bool, error) {
			if result.More = op.Limit != 0 && uint64(len(result.Items)) == op.Limit; result.More {
				return false, nil
			}
			return true, t.report(v, op, result)
		})
	case kvpb.Op_KIND_DELETE_SPAN:
		return t.deleteSpan(op, result)
	case kvpb.Op_KIND_TXN:
		result.Txn, err = t.run(op.Txn)
		return err
	default:
		return t.writeKey(op, result)
	}
}

func (t *transaction) allHold(compares []*kvpb.Compare) (bool, error) {
	if t.comparesFirst && t.pending.writes > 0 {
		defer t.rewind(t.at)()
	}
	for _, compare := range compares {
		if holds, err := t.holds(compare); err != nil || !holds {
			return false, err
		}
	}
	return true, nil
}

// rewind makes reads see an LSN, without the transaction's writes, until undo is called.
func (t *transaction) rewind(lsn uint64) (undo func()) {
	at, pending, read := t.at, t.pending, t.read
	t.at, t.pending = lsn, pendingChanges{}
	return func() { t.at, t.pending, t.read = at, pending, read }
}

func (t *transaction) holds(c *kvpb.Compare) (bool, error) {
	switch {
	case c.Span == nil && c.Field == kvpb.Compare_FIELD_VALUE:
		return satisfies(t.get(c.Key), c), t.visit()
	case c.Span == nil:
		return satisfies(version{head: t.head(c.Key)}, c), t.visit()
	}
	holds := satisfies(version{}, c) // stands only if the span has no keys
	err := t.each(requestSpan(c.Span), func(v version) (bool, error) {
		holds = satisfies(v, c)
		return holds, nil
	})
	return holds, err
}

// number returns a field other than the value.
func (h head) number(field kvpb.Compare_Field) uint64 {
	switch field {
	case kvpb.Compare_FIELD_VERSION:
		return h.version
	case kvpb.Compare_FIELD_CREATE_LSN:
		return h.createLSN
	case kvpb.Compare_FIELD_MOD_LSN:
		return h.modLSN
	default:
		return h.session
	}
}

func satisfies(v version, c *kvpb.Compare) bool {
	order := cmp.Compare(v.number(c.Field), c.Number)
	if c.Field == kvpb.Compare_FIELD_VALUE {
		if !v.exists() {
			return false
		}
		order = bytes.Compare(v.value, c.Value)
	}
	switch c.Relation {
	case kvpb.Compare_RELATION_NOT_EQUAL:
		return order != 0
	case kvpb.Compare_RELATION_LESS:
		return order < 0
	case kvpb.Compare_RELATION_GREATER:
		return order > 0
	default:
		return order == 0
	}
}

func (t *transaction) get(key []byte) version {
	if c := t.pending.get(key); c != nil {
		return c.version
	}
	if t.at != latest {
		t.read = append(t.read, kv.Only(key))
	} else if t.hot != nil {
		return t.hot.get(t.reader, key, t.history.meta.Lsn)
	}
	return t.reader.get(key, t.at)
}

// head is get without the value, which a command can often do without reading.
func (t *transaction) head(key []byte) head {
	if t.batch == nil || t.pending.get(key) != nil {
		return t.get(key).head
	}
	return t.batch.head(key)
}

func (b *batch) head(key []byte) head {
	if h, cached := b.heads.get(key); cached {
		return h
	}
	// The cache has every key that this batch has written.
	h := b.stored.get(key, latest).head
	b.reader.fail(b.stored.err)
	return h
}

// each calls f for the keys of span in order, for as long as it returns true.
// F must not read or write.
//
// Deleted keys on disk do not count as visited. How many are left depends on
// how far each member has swept, and so must not decide a result.
func (t *transaction) each(span kv.Span, f func(version) (bool, error)) (err error) {
	if t.at != latest {
		t.read = append(t.read, span)
	}
	for v := range t.pending.over(span, t.reader.scan(span, t.at)) {
		more := true
		if err = t.visit(); err == nil && v.exists() {
			more, err = f(v)
		}
		if err != nil || !more {
			break
		}
	}
	return err
}

func (t *transaction) visit() error {
	if t.visited++; t.visited > kv.MaxKeysVisited {
		return backend.Exceeded("number of keys visited", kv.MaxKeysVisited)
	}
	return nil
}

// report adds v, if it exists, to the result of op.
func (t *transaction) report(v version, op *kvpb.Op, result *kvpb.OpResult) error {
	if !v.exists() {
		return nil
	}
	item := v.item(op.KeysOnly)
	if t.resultSize += len(item.Key) + len(item.Value) + itemOverhead; t.resultSize > kv.MaxResultSize {
		return backend.Exceeded("result size", kv.MaxResultSize)
	}
	result.Items = append(result.Items, item)
	return nil
}
