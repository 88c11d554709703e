package jsonform

import (
	"encoding/json"
	"io"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
)

// The names of operations, in transactions, results and changes alike.
const (
	opGet    = "get"
	opScan   = "scan"
	opPut    = "put"
	opDelete = "delete"
	opAdd    = "add"
	opTxn    = "txn"
)

// ReadTxn reads one transaction, in the form that docs/cli.md gives. It refuses
// whatever it would otherwise have to ignore or guess, with an error that says
// where and matches [kv.ErrInvalid] or [kv.ErrLimit].
func ReadTxn(r io.Reader) (kv.Txn, error) {
	return readObject(r, func(o *object) kv.Txn {
		fences := readFences(o)
		txn := readBranches(o, 1)
		txn.Fences = fences
		return txn
	})
}

func readFences(o *object) []kv.Fence {
	raws, _ := field[[]json.RawMessage](o, "fences", "an array")
	var fences []kv.Fence
	for i, raw := range raws {
		var text string
		var fence kv.Fence
		err := json.Unmarshal(raw, &text)
		if err == nil {
			fence, err = kv.ParseFence(text)
		}
		if err != nil {
			o.fail(o.errorf(`fences[%d]: want "RANGE.TERM.EPOCH", such as "3.1.2", not %s`, i, excerpt(raw)))
		}
		fences = append(fences, fence)
	}
	return fences
}

func readBranches(o *object, level int) kv.Txn {
	read := func(op *object) (kv.Op, error) { return readOp(op, level) }
	return kv.Txn{If: objects(o, "if", readCompare), Then: objects(o, "then", read), Else: objects(o, "else", read)}
}

func readOp(o *object, level int) (kv.Op, error) {
	var op kv.Op
	switch name, _ := o.text("op"); name {
	case opGet:
		op = kv.Get(o.requiredBytes("key"))
		op.KeysOnly = o.flag("keys_only")
	case opScan:
		op = kv.Scan(requiredSpan(o))
		op.Limit, _ = o.number("limit")
		op.KeysOnly = o.flag("keys_only")
	case opPut:
		op = kv.Put(o.requiredBytes("key"), o.requiredBytes("value"))
		session, _ := o.number("session")
		op.Session, op.Previous = kv.SessionID(session), o.flag("previous")
	case opDelete:
		if key, span := readTarget(o); span != nil {
			op = kv.DeleteSpan(*span)
		} else {
			op = kv.Delete(key)
		}
		op.Previous = o.flag("previous")
	case opAdd:
		delta, ok := field[int64](o, "delta", "a whole number")
		if !ok {
			o.fail(o.errorf(`"delta" is missing`))
		}
		op = kv.Add(o.requiredBytes("key"), delta)
	case opTxn:
		if level == kv.MaxNesting {
			return op, backend.Exceeded("transaction nesting", kv.MaxNesting)
		}
		op = kv.Nested(readBranches(o, level+1))
	default:
		o.fail(o.errorf(`"op" must be get, scan, put, delete, add or txn, not %.64q`, name))
		return op, o.err
	}
	return op, o.finish()
}

func readCompare(o *object) (kv.Compare, error) {
	c := kv.Compare{Relation: kv.Equal}
	c.Key, c.Span = readTarget(o)

	given := 0
	if value, ok := o.bytes("value"); ok {
		c.Field, c.Value = kv.FieldValue, value
		given++
	}
	for _, f := range []struct {
		name  string
		field kv.Field
	}{
		{"version", kv.FieldVersion}, {"create_lsn", kv.FieldCreateLSN},
		{"mod_lsn", kv.FieldModLSN}, {"session", kv.FieldSession},
	} {
		if n, ok := o.number(f.name); ok {
			c.Field, c.Number = f.field, n
			given++
		}
	}
	if given != 1 {
		o.fail(o.errorf("give exactly one of value, version, create_lsn, mod_lsn and session"))
	}

	if is, ok := o.text("is"); ok {
		relations := map[string]kv.Relation{"=": kv.Equal, "!=": kv.NotEqual, "<": kv.Less, ">": kv.Greater}
		if c.Relation, ok = relations[is]; !ok {
			o.fail(o.errorf(`"is" must be =, !=, < or >, not %.64q`, is))
		}
	}
	return c, o.finish()
}

// readTarget reads either a key or a span.
func readTarget(o *object) ([]byte, *kv.Span) {
	key, hasKey := o.bytes("key")
	span := readSpan(o)
	if hasKey == (span != nil) {
		o.fail(o.errorf(`give either "key", or "prefix", or "start" and "end"`))
	}
	if span != nil {
		return nil, span
	}
	return key, nil
}

// readSpan returns nil if the object names no span. Both bounds must be given,
// so that a forgotten end never deletes to the last key.
func readSpan(o *object) *kv.Span {
	prefix, hasPrefix := o.bytes("prefix")
	start, hasStart := o.bytes("start")
	end, hasEnd := o.bytes("end")
	switch {
	case hasPrefix && (hasStart || hasEnd):
		o.fail(o.errorf(`give "prefix", or "start" and "end", not both`))
	case hasStart != hasEnd:
		o.fail(o.errorf(`"start" and "end" go together; an empty "end" is open`))
	case hasPrefix:
		return new(kv.Prefix(string(prefix)))
	case hasStart:
		return &kv.Span{Start: start, End: end}
	}
	return nil
}
