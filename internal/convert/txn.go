package convert

import (
	"bytes"
	"fmt"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// TxnPB encodes a copy of a transaction, which must then pass
// [backend.Validate]. It refuses what the wire form could not show: a
// transaction that contains itself, and fields that a kind does not use.
func TxnPB(txn *kv.Txn) (*kvpb.Txn, error) {
	var e txnEncoder
	return e.txn(txn, 1)
}

// txnEncoder counts as it goes, since a small kv.Txn whose parts are shared can
// stand for an enormous one.
type txnEncoder struct {
	ops, size int
}

func (e *txnEncoder) txn(txn *kv.Txn, level int) (*kvpb.Txn, error) {
	if level > kv.MaxNesting {
		return nil, backend.Exceeded("transaction nesting", kv.MaxNesting)
	}
	if e.ops += len(txn.Fences) + len(txn.If) + len(txn.Then) + len(txn.Else); e.ops > kv.MaxOps {
		return nil, backend.Exceeded("number of operations", kv.MaxOps)
	}
	pb := &kvpb.Txn{Fences: Each(txn.Fences, FencePB)}
	for _, c := range txn.If {
		compare, err := e.compare(c)
		if err != nil {
			return nil, err
		}
		pb.Compares = append(pb.Compares, compare)
	}
	var err error
	if pb.ThenOps, err = e.branch(txn.Then, level); err != nil {
		return nil, err
	}
	if pb.ElseOps, err = e.branch(txn.Else, level); err != nil {
		return nil, err
	}
	return pb, nil
}

func (e *txnEncoder) compare(c kv.Compare) (*kvpb.Compare, error) {
	if c.Field == kv.FieldValue && c.Number != 0 || c.Field != kv.FieldValue && len(c.Value) > 0 {
		return nil, fmt.Errorf("%w: a compare takes Value for FieldValue, and Number for the other fields", kv.ErrInvalid)
	}
	pb := &kvpb.Compare{
		Key: e.clone(c.Key), Field: kvpb.Compare_Field(c.Field), Relation: kvpb.Compare_Relation(c.Relation),
		Value: e.clone(c.Value), Number: c.Number,
	}
	if c.Span != nil {
		pb.Span = e.span(*c.Span)
	}
	return pb, nil
}

func (e *txnEncoder) branch(ops []kv.Op, level int) ([]*kvpb.Op, error) {
	pbs := make([]*kvpb.Op, len(ops))
	for i := range ops {
		op := &ops[i]
		if field := strayField(op); field != "" {
			return nil, fmt.Errorf("%w: operation %d sets %s, which its kind does not use", kv.ErrInvalid, i, field)
		}
		pb := &kvpb.Op{
			Kind: kvpb.Op_Kind(op.Kind), Key: e.clone(op.Key), Value: e.clone(op.Value), Delta: op.Delta,
			Session: uint64(op.Session), Limit: op.Limit, Previous: op.Previous, KeysOnly: op.KeysOnly,
		}
		if takesSpan(op.Kind) {
			pb.Span = e.span(op.Span)
		}
		if op.Txn != nil {
			var err error
			if pb.Txn, err = e.txn(op.Txn, level+1); err != nil {
				return nil, err
			}
		}
		pbs[i] = pb
	}
	return pbs, nil
}

func takesSpan(kind kv.OpKind) bool { return kind == kv.OpScan || kind == kv.OpDeleteSpan }

// strayField names a field that op sets and its kind would ignore.
func strayField(op *kv.Op) string {
	kind := op.Kind
	switch {
	case kind < kv.OpGet || kind > kv.OpTxn:
		return "" // validation names the kind
	case len(op.Key) > 0 && (takesSpan(kind) || kind == kv.OpTxn):
		return "Key"
	case len(op.Span.Start)+len(op.Span.End) > 0 && !takesSpan(kind):
		return "Span"
	case len(op.Value) > 0 && kind != kv.OpPut:
		return "Value"
	case op.Session != 0 && kind != kv.OpPut:
		return "Session"
	case op.Delta != 0 && kind != kv.OpAdd:
		return "Delta"
	case op.Txn != nil && kind != kv.OpTxn:
		return "Txn"
	case op.Limit != 0 && kind != kv.OpScan:
		return "Limit"
	case op.Previous && kind != kv.OpPut && kind != kv.OpDelete && kind != kv.OpDeleteSpan:
		return "Previous"
	case op.KeysOnly && kind == kv.OpTxn:
		return "KeysOnly"
	}
	return ""
}

func (e *txnEncoder) span(s kv.Span) *kvpb.Span {
	return &kvpb.Span{Start: e.clone(s.Start), End: e.clone(s.End)}
}

// clone stops copying once the request is too large to be sent, and leaves it
// to validation to name the limit.
func (e *txnEncoder) clone(b []byte) []byte {
	if e.size += len(b); e.size > kv.MaxRequestSize {
		return b
	}
	return bytes.Clone(b)
}

// Result decodes the result of a transaction that took, or read at, lsn.
func Result(lsn uint64, r *kvpb.TxnResult) kv.Result {
	return kv.Result{LSN: lsn, Succeeded: r.GetSucceeded(), Ops: Each(r.GetOps(), func(op *kvpb.OpResult) kv.OpResult {
		result := kv.OpResult{Items: Each(op.GetItems(), Item), More: op.GetMore(), Deleted: op.GetDeleted()}
		if op.GetTxn() != nil {
			result.Txn = new(Result(lsn, op.GetTxn()))
		}
		return result
	})}
}
