package backend

import (
	"cmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// txnCheck walks one transaction and counts its operations.
type txnCheck struct {
	reach
	ops int
}

func (c *txnCheck) txn(txn *kvpb.Txn, level int) error {
	c.ops += len(txn.GetFences()) + len(txn.GetCompares()) + len(txn.GetThenOps()) + len(txn.GetElseOps())
	if err := cmp.Or(known(txn), within("transaction nesting", level, kv.MaxNesting),
		within("number of operations", c.ops, kv.MaxOps)); err != nil {
		return err
	}
	if level > 1 && txn.GetComparesFirst() {
		return invalid("only the outermost transaction may put compares first")
	}
	for _, fence := range txn.GetFences() {
		if level > 1 {
			return invalid("only the outermost transaction may carry fences")
		}
		if err := known(fence); err != nil {
			return err
		}
	}
	for _, compare := range txn.GetCompares() {
		if err := c.validCompare(compare); err != nil {
			return err
		}
	}
	for _, branch := range [...][]*kvpb.Op{txn.GetThenOps(), txn.GetElseOps()} {
		for _, op := range branch {
			if err := c.op(op, level); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *txnCheck) op(op *kvpb.Op, level int) error {
	kind := op.GetKind()
	switch {
	case (op.GetTxn() != nil) != (kind == kvpb.Op_KIND_TXN):
		return invalid("an operation has a transaction if, and only if, it is of that kind")
	case kind != kvpb.Op_KIND_PUT && (len(op.GetValue()) > 0 || op.GetSession() != 0):
		return invalid("only a put takes a value or a session")
	case op.GetKeepValue() && (kind != kvpb.Op_KIND_PUT || len(op.GetValue()) > 0):
		return invalid("only a put without a value can keep the value")
	case op.GetKeepSession() && (kind != kvpb.Op_KIND_PUT || op.GetSession() != 0):
		return invalid("only a put without a session can keep the session")
	case kind != kvpb.Op_KIND_SCAN && op.GetSelection() != nil:
		return invalid("only a scan takes a selection")
	}
	switch kind {
	case kvpb.Op_KIND_GET, kvpb.Op_KIND_PUT, kvpb.Op_KIND_DELETE, kvpb.Op_KIND_ADD:
		if op.GetSpan() != nil {
			return invalid("an operation on one key takes no span")
		}
		return cmp.Or(known(op), c.validKey(op.GetKey()), within("value size", len(op.GetValue()), kv.MaxValueSize))
	case kvpb.Op_KIND_SCAN, kvpb.Op_KIND_DELETE_SPAN:
		if len(op.GetKey()) > 0 || op.GetSpan() == nil {
			return invalid("a scan or span delete takes a span and no key")
		}
		return cmp.Or(known(op), validSelection(op.GetSelection()), c.validSpan(op.GetSpan()))
	case kvpb.Op_KIND_TXN:
		return cmp.Or(known(op), c.txn(op.GetTxn(), level+1))
	}
	return invalid("operation kind %d is unknown", kind)
}

func validSelection(s *kvpb.Selection) error {
	if s.GetOrder() < kvpb.Compare_FIELD_UNSPECIFIED || s.GetOrder() > kvpb.Compare_FIELD_SESSION {
		return invalid("order field %d is unknown", s.GetOrder())
	}
	return known(s)
}

func (r reach) validCompare(c *kvpb.Compare) error {
	switch {
	case c.GetField() < kvpb.Compare_FIELD_VALUE || c.GetField() > kvpb.Compare_FIELD_SESSION:
		return invalid("compare field %d is unknown", c.GetField())
	case c.GetRelation() < kvpb.Compare_RELATION_EQUAL || c.GetRelation() > kvpb.Compare_RELATION_GREATER:
		return invalid("compare relation %d is unknown", c.GetRelation())
	case c.GetSpan() == nil:
		return cmp.Or(known(c), r.validKey(c.GetKey()))
	case len(c.GetKey()) > 0:
		return invalid("a compare takes a key or a span, not both")
	}
	return cmp.Or(known(c), r.validSpan(c.GetSpan()))
}
