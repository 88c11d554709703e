package fsm

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// points are all the keys and bounds of a random run, in order, so what holds
// at each of them holds everywhere. The first is no key. They are chosen to
// trip the key encoding: one looks like "a" followed by an LSN.
func points() []string {
	return []string{
		"", "\x00", "\x00\x00", "\x00\x01", "\x00\xff", "a", "a\x00", "a\x00\x01", "a\x00\x01\xff\xff\xff\xff\xff\xff\xff\xfd",
		"a\x00\xff", "a\x01", "aa", "aab", "a\xff", "b", "b\xff\xff", "m", "\xfe", "\xff", "\xff\x00", "\xff\xfe\xff",
	}
}

// dice makes requests. It looks at the model, so that most of them are accepted.
type dice struct {
	*rand.Rand
	model     *model
	sent      []*kvpb.Request // those with an id
	sequences map[uint64]uint64
}

func pick[T any](d *dice, from ...T) T { return from[d.IntN(len(from))] }

func (d *dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d *dice) key() []byte { return []byte(pick(d, points()[1:]...)) }

// span is never empty, and most often narrow.
func (d *dice) span() *kvpb.Span {
	all := points()
	start := d.IntN(len(all))
	if end := start + 1 + d.IntN(pick(d, 2, 5, len(all))); end < len(all) {
		return spanPB(all[start], all[end])
	}
	return spanPB(all[start], pick(d, "", kv.Reserved, kv.Reserved+"x"))
}

func (d *dice) value() []byte {
	if d.oneIn(60) {
		return bytes.Repeat([]byte{'v'}, pageSize/2+d.IntN(pageSize))
	}
	return []byte(pick(d, "", "\x00", "x", "7", "-3", "42", strconv.Itoa(d.IntN(1000)), strconv.FormatInt(math.MaxInt64-1, 10)))
}

// lsn returns a recent or any LSN that the store has reached.
func (d *dice) lsn() uint64 {
	return d.model.lsn - d.Uint64N(min(d.model.lsn, pick[uint64](d, 5, 30, math.MaxUint64)))
}

func (d *dice) session() uint64 {
	n := uint64(len(d.model.sessions))
	for range 20 {
		if id := 1 + d.Uint64N(n+1); d.model.session(id) != nil || d.oneIn(60) {
			return id
		}
	}
	return max(n, 1)
}

// fence is current, stale, forged, or of a range that nobody leases.
func (d *dice) fence() *kvpb.Fence {
	fence := pick(d, d.model.ranges...).fence()
	if held := d.heldFences(); len(held) > 0 && !d.oneIn(8) {
		fence = pick(d, held...)
	}
	switch d.IntN(12) {
	case 0:
		*pick(d, &fence.RangeId, &fence.Term, &fence.Epoch)++
	case 1:
		*pick(d, &fence.RangeId, &fence.Term, &fence.Epoch)--
	case 2:
		if len(d.model.records) > 0 {
			rec := pick(d, d.model.records...)
			return &kvpb.Fence{RangeId: rec.RangeId, Term: rec.Term, Epoch: rec.OwnershipEpoch}
		}
	}
	return fence
}

func (d *dice) heldFences() (held []*kvpb.Fence) {
	for _, r := range d.model.ranges {
		if r.holder != 0 {
			held = append(held, r.fence())
		}
	}
	return held
}

func (d *dice) txn(depth int, kinds ...kvpb.Op_Kind) *kvpb.Txn {
	ops := func(n int) []*kvpb.Op { return repeat(n, func(int) *kvpb.Op { return d.op(depth, kinds) }) }
	return &kvpb.Txn{
		Compares: repeat(pick(d, 0, 0, 1, 2), func(int) *kvpb.Compare { return d.compare() }),
		ThenOps:  ops(1 + d.IntN(5)), ElseOps: ops(d.IntN(4)),
	}
}

func (d *dice) compare() *kvpb.Compare {
	c := &kvpb.Compare{
		Key: d.key(), Field: kvpb.Compare_Field(1 + d.IntN(5)), Relation: kvpb.Compare_Relation(1 + d.IntN(4)),
	}
	item := d.model.keys()[string(c.Key)]
	c.Value = pick(d, d.value(), item.GetValue())
	c.Number = pick(d, 0, d.lsn(), d.model.lsn+1, item.GetVersion(), item.GetCreateLsn(), item.GetModLsn(), item.GetSession())
	if d.oneIn(3) {
		c.Key, c.Span = nil, d.span()
	}
	return c
}

func (d *dice) op(depth int, kinds []kvpb.Op_Kind) *kvpb.Op {
	if depth < 3 && d.oneIn(10) {
		return &kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: d.txn(depth+1, kinds...)}
	}
	op := &kvpb.Op{Kind: pick(d, kinds...), Key: d.key(), Previous: d.oneIn(3), KeysOnly: d.oneIn(4)}
	switch op.Kind {
	case kvpb.Op_KIND_PUT:
		op.Value, op.Session = d.value(), pick(d, 0, 0, 0, d.session())
	case kvpb.Op_KIND_ADD:
		op.Delta = pick[int64](d, 1, -1, 5, math.MinInt64)
	case kvpb.Op_KIND_SCAN, kvpb.Op_KIND_DELETE_SPAN:
		if op.Key, op.Span = nil, d.span(); op.Kind == kvpb.Op_KIND_SCAN {
			op.Limit = d.Uint64N(4)
		}
		if len(op.Span.Start) > 0 && d.oneIn(10) {
			op.Span.End = op.Span.Start
		}
	}
	return op
}

func (d *dice) command() *kvpb.Request {
	req := new(kvpb.Request)
	switch n := d.IntN(100); {
	case n < 55:
		const put = kvpb.Op_KIND_PUT
		txn := d.txn(1, put, put, put, put, put, put, kvpb.Op_KIND_DELETE, kvpb.Op_KIND_DELETE, kvpb.Op_KIND_DELETE_SPAN,
			kvpb.Op_KIND_ADD, kvpb.Op_KIND_GET, kvpb.Op_KIND_SCAN)
		if !d.oneIn(5) {
			txn.Fences = d.heldFences()
		}
		if d.oneIn(8) {
			txn.Fences = append(txn.Fences, d.fence())
		}
		req.Op = &kvpb.Request_Txn{Txn: txn}
	case n < 56:
		return registerReq()
	case n < 61:
		req = openReq("s" + strconv.Itoa(d.IntN(100)))
		req.GetOpenSession().Metadata = []byte(pick(d, "", "about"))
	case n < 65:
		req.Op = &kvpb.Request_RenewSession{RenewSession: pick(d, &kvpb.RenewSession{Session: d.session()}, &kvpb.RenewSession{Fence: d.fence()})}
	case n < 67:
		return endReq(d.session())
	case n < 75:
		return acquireReq(d.session(), d.span())
	case n < 78:
		req.Op = &kvpb.Request_Release{Release: &kvpb.Release{Fence: d.fence()}}
	case n < 81:
		req.Op = &kvpb.Request_Transfer{Transfer: &kvpb.Transfer{Fence: d.fence(), Session: d.session()}}
	case n < 83:
		req.Op = &kvpb.Request_Revoke{Revoke: &kvpb.Revoke{Span: d.span()}}
	case n < 87:
		return splitReq(repeat(d.IntN(4), func(int) string { return string(d.key()) })...)
	case n < 94:
		if r := pick(d, d.model.live(kv.Span{})...); len(r.span.Start) > 0 {
			return mergeReq(string(r.span.Start))
		}
		return mergeReq(string(d.key()))
	case n < 99:
		req.Op = &kvpb.Request_Guard{Guard: &kvpb.Guard{Span: d.span(), Guarded: d.oneIn(3)}}
	default:
		req.Op = &kvpb.Request_Guard{Guard: &kvpb.Guard{}}
	}
	return req
}

// request is a command without an id, with a new one, or a repeat.
func (d *dice) request() *kvpb.Request {
	clients := uint64(len(d.model.clients))
	switch {
	case clients == 0:
		return registerReq()
	case len(d.sent) > 0 && d.oneIn(8):
		return pick(d, d.sent[max(0, len(d.sent)-pick(d, 2, 10, 100)):]...)
	case d.oneIn(3):
		return d.command()
	}
	client := 1 + d.Uint64N(clients)
	if d.oneIn(50) {
		client = clients + 1
	}
	d.sequences[client]++
	sequence := d.sequences[client]
	d.sent = append(d.sent, withID(client, sequence, sequence-d.Uint64N(min(sequence, 8)), d.command()))
	if d.oneIn(20) { // lost on its way, so that a repeat comes late and out of order
		return d.command()
	}
	return d.sent[len(d.sent)-1]
}

func (d *dice) expiry() *statepb.Expiry {
	expiry := &statepb.Expiry{Session: d.session()}
	if s := d.model.session(expiry.Session); s != nil {
		expiry.Renewals = s.renewals - d.Uint64N(2)
	}
	return expiry
}

// trim names any record, or none. It favours young ones, whose ranges have
// ancestors that are less trimmed.
func (d *dice) trim() *statepb.Trim {
	records := d.model.records
	if len(records) == 0 || d.oneIn(6) {
		return &statepb.Trim{RangeId: d.Uint64N(uint64(len(d.model.ranges)) + 2), Lsn: d.lsn() + 1}
	}
	rec := pick(d, records[max(0, len(records)-pick(d, 10, 60, 300)):]...)
	return &statepb.Trim{RangeId: rec.RangeId, Lsn: rec.Lsn}
}
