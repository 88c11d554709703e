package etcddiff

import (
	"bytes"
	"math"
	"math/rand/v2"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

const (
	// longTTL, in seconds, outlasts any script.
	longTTL = 3600
	// The limits of an etcd with default settings.
	maxTxnOps   = 128
	maxLeaseTTL = 9_000_000_000
)

var (
	// keys are few, so that requests collide. There must be no more than twelve:
	// above that, etcd's sort leaves ties in an order that nothing defines.
	keys = []string{"\x00", "a", "a\x00", "a/1", "a/2", "a/3", "ab", "b", "b/1", "c", "é\xfe", "\xff"}
	// ends are range ends that are not keys.
	ends     = []string{"a0", "b0", "d", "\xff\x00"}
	values   = []string{"", "0", "1", "10", "x", "y", "\x00\xff"}
	leaseIDs = []int64{1, 2, 7, 1 << 40, math.MaxInt64, -5}
	openEnd  = []byte{0}
)

// generator makes random requests, most of them valid for a store in its state.
type generator struct {
	*rand.Rand
	head, floor int64
	leases      []int64 // those alive
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// sometimes returns v once in n times, and otherwise leaves the field unset.
func sometimes[T any](g *generator, n int, v T) (field T) {
	if g.oneIn(n) {
		return v
	}
	return field
}

// enum returns one of an enum's n values or, rarely, one that it does not define.
func (g *generator) enum(n int32) int32 {
	if g.oneIn(60) {
		return n + 3
	}
	return g.Int32N(n)
}

func (g *generator) key() []byte {
	if g.oneIn(100) {
		return nil
	}
	return []byte(pick(g, keys...))
}

// span returns a key and a range end: one key, all from a key, or an interval,
// which may be empty or backwards.
func (g *generator) span() (key, end []byte) {
	key, end = g.key(), []byte(pick(g, pick(g, keys...), pick(g, ends...)))
	switch g.IntN(8) {
	case 0, 1, 2:
		return key, nil
	case 3:
		return key, openEnd
	case 4:
		return []byte{0}, openEnd
	}
	if bytes.Compare(key, end) > 0 && !g.oneIn(6) {
		return end, key
	}
	return key, end
}

// revision favours the boundaries of the history.
func (g *generator) revision() int64 {
	switch g.IntN(10) {
	case 0, 1:
		return g.floor + g.Int64N(3) - 1
	case 2, 3:
		return g.head + g.Int64N(3) - 1
	case 4:
		return pick[int64](g, -1, 1, g.head+3)
	}
	return g.floor + g.Int64N(g.head-g.floor+1)
}

func (g *generator) lease() int64 {
	if len(g.leases) == 0 || g.oneIn(8) {
		return pick(g, pick(g, leaseIDs...), 0)
	}
	return pick(g, g.leases...)
}

func (g *generator) rangeRequest() *pb.RangeRequest {
	key, end := g.span()
	return &pb.RangeRequest{
		Key: key, RangeEnd: end,
		Limit:             sometimes(g, 2, pick[int64](g, 1, 1, 2, 3, 5, -1, math.MaxInt64)),
		Revision:          sometimes(g, 3, g.revision()),
		SortOrder:         sometimes(g, 2, pb.RangeRequest_SortOrder(g.enum(3))),
		SortTarget:        sometimes(g, 2, pb.RangeRequest_SortTarget(g.enum(5))),
		Serializable:      g.oneIn(4),
		KeysOnly:          g.oneIn(5),
		CountOnly:         g.oneIn(8),
		MinModRevision:    sometimes(g, 10, g.revision()),
		MaxModRevision:    sometimes(g, 10, g.revision()),
		MinCreateRevision: sometimes(g, 10, g.revision()),
		MaxCreateRevision: sometimes(g, 10, g.revision()),
	}
}

func (g *generator) put() *pb.PutRequest {
	r := &pb.PutRequest{Key: g.key(), PrevKv: g.oneIn(2), IgnoreValue: g.oneIn(10), IgnoreLease: g.oneIn(10)}
	if !r.IgnoreValue || g.oneIn(6) {
		r.Value = []byte(pick(g, values...))
	}
	if !r.IgnoreLease || g.oneIn(2) {
		r.Lease = sometimes(g, 3, g.lease())
	}
	return r
}

func (g *generator) deleteRange() *pb.DeleteRangeRequest {
	key, end := g.span()
	return &pb.DeleteRangeRequest{Key: key, RangeEnd: sometimes(g, 2, end), PrevKv: g.oneIn(2)}
}

func (g *generator) compare() *pb.Compare {
	key, end := g.span()
	c := &pb.Compare{
		Key: key, RangeEnd: sometimes(g, 2, end),
		Result: pb.Compare_CompareResult(g.enum(4)), Target: pb.Compare_CompareTarget(g.enum(5)),
	}
	operand := c.Target
	if g.oneIn(15) { // one of the wrong kind, or none
		operand = pb.Compare_CompareTarget(g.IntN(6))
	}
	switch operand {
	case pb.Compare_VERSION:
		c.TargetUnion = &pb.Compare_Version{Version: g.Int64N(5) - 1}
	case pb.Compare_CREATE:
		c.TargetUnion = &pb.Compare_CreateRevision{CreateRevision: pick(g, 0, g.revision())}
	case pb.Compare_MOD:
		c.TargetUnion = &pb.Compare_ModRevision{ModRevision: pick(g, 0, g.revision())}
	case pb.Compare_VALUE:
		c.TargetUnion = &pb.Compare_Value{Value: []byte(pick(g, values...))}
	case pb.Compare_LEASE:
		c.TargetUnion = &pb.Compare_Lease{Lease: pick(g, 0, g.lease())}
	}
	return c
}

// txn makes a transaction with up to depth levels within it.
func (g *generator) txn(depth int) *pb.TxnRequest {
	branch := func() (ops []*pb.RequestOp) {
		for range g.IntN(4) {
			op := &pb.RequestOp{}
			switch n := g.IntN(100); {
			case n == 0: // an operation of no kind
			case n < 35:
				op.Request = &pb.RequestOp_RequestPut{RequestPut: g.put()}
			case n < 50:
				op.Request = &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: g.deleteRange()}
			case n < 70 && depth > 0:
				op.Request = &pb.RequestOp_RequestTxn{RequestTxn: g.txn(depth - 1)}
			default:
				op.Request = &pb.RequestOp_RequestRange{RequestRange: g.rangeRequest()}
			}
			ops = append(ops, op)
		}
		return ops
	}
	r := &pb.TxnRequest{Success: branch(), Failure: branch()}
	for range g.IntN(3) {
		r.Compare = append(r.Compare, g.compare())
	}
	return r
}

// longTxn is at the limit on operations, or one off. A nested transaction has
// what its parent leaves of that limit.
func (g *generator) longTxn() *pb.TxnRequest {
	r := &pb.TxnRequest{}
	for range maxTxnOps + g.IntN(3) - 1 {
		get := &pb.RangeRequest{Key: []byte(pick(g, keys...)), KeysOnly: true}
		r.Success = append(r.Success, &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: get}})
	}
	if g.oneIn(2) {
		return &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestTxn{RequestTxn: r}}}}
	}
	return r
}

func (g *generator) grant() *pb.LeaseGrantRequest {
	r := &pb.LeaseGrantRequest{ID: pick(g, leaseIDs...), TTL: longTTL + g.Int64N(longTTL)}
	if g.oneIn(8) {
		r.ID = 0
	}
	if g.oneIn(3) {
		r.TTL = pick[int64](g, -1, 0, 1, 5, maxLeaseTTL+1)
	}
	return r
}

func (g *generator) watch() *pb.WatchCreateRequest {
	key, end := g.span()
	r := &pb.WatchCreateRequest{
		Key: key, RangeEnd: end,
		StartRevision:  pick(g, 0, 0, g.revision(), g.revision(), g.revision(), g.head+2+g.Int64N(3)),
		WatchId:        sometimes(g, 3, 1+g.Int64N(4)),
		ProgressNotify: g.oneIn(4),
		PrevKv:         g.oneIn(2),
		Fragment:       g.oneIn(3),
	}
	for g.oneIn(4) {
		r.Filters = append(r.Filters, pb.WatchCreateRequest_FilterType(g.enum(2)))
	}
	return r
}
