package fsm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// numbered returns the i-th of a series of keys of one size.
func numbered(i, size int) string { return fmt.Sprintf("%0*d", size, i) }

func putKeys(m *member, n, keySize int, session uint64) {
	ops := repeat(n, func(i int) *kvpb.Op {
		return &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(numbered(i, keySize)), Session: session}
	})
	for some := range slices.Chunk(ops, min(kv.MaxOps, kv.MaxRequestSize/2/keySize)) {
		m.must(txnReq(some...))
	}
}

func openWith(change func(*kvpb.OpenSession)) *kvpb.Request {
	req := openReq("")
	change(req.GetOpenSession())
	return req
}

func TestLimits(t *testing.T) {
	attach := func(key string) *kvpb.Request {
		return txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Session: 1})
	}
	for _, tc := range []struct {
		named   string
		prepare func(m *member)
		// request is at the limit for 0, and just past it for 1.
		request func(over int) *kvpb.Request
	}{
		{named: "key size is over the limit of 8 KiB", request: func(over int) *kvpb.Request {
			return txnReq(putOp(strings.Repeat("\x00", kv.MaxKeySize+over), nil))
		}},
		{named: "value size is over the limit of 2 MiB", request: func(over int) *kvpb.Request {
			return txnReq(putOp("k", make([]byte, kv.MaxValueSize+over)))
		}},
		{named: "request size is over the limit of 4 MiB", request: func(over int) *kvpb.Request {
			last := putOp("b", make([]byte, kv.MaxValueSize-1000))
			req := txnReq(putOp("a", make([]byte, kv.MaxValueSize)), last)
			last.Value = make([]byte, len(last.Value)+kv.MaxRequestSize-proto.Size(req)+over)
			return req
		}},
		{named: "result size is over the limit of 4 MiB", prepare: func(m *member) {
			m.must(txnReq(putOp("a", make([]byte, kv.MaxResultSize/2-1-itemOverhead))))
		}, request: func(over int) *kvpb.Request {
			return txnReq(putOp("b", make([]byte, kv.MaxResultSize/2-1-itemOverhead+over)), getOp("a"), getOp("b"))
		}},
		{named: "records is over the limit of 16 MiB", prepare: func(m *member) {
			putKeys(m, kv.MaxRecordsSize/kv.MaxKeySize-1, kv.MaxKeySize, 0)
		}, request: func(over int) *kvpb.Request {
			return txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanPB("", "")}, putOp("k", make([]byte, kv.MaxKeySize-1+over)))
		}},
		{named: "operations is over the limit of 10000", request: func(over int) *kvpb.Request {
			req := txnReq(repeat(kv.MaxOps-1, func(int) *kvpb.Op { return putOp("k", nil) })...)
			req.GetTxn().ElseOps = repeat(1+over, func(int) *kvpb.Op { return putOp("k", nil) })
			return req
		}},
		{named: "keys visited is over the limit of 100000", prepare: func(m *member) {
			putKeys(m, kv.MaxKeysVisited/100, 6, 0)
		}, request: func(over int) *kvpb.Request {
			req := txnReq(repeat(over, func(int) *kvpb.Op { return putOp("k", nil) })...)
			req.GetTxn().Compares = repeat(100, func(int) *kvpb.Compare {
				return &kvpb.Compare{Span: spanPB("", ""), Field: kvpb.Compare_FIELD_VERSION, Relation: kvpb.Compare_RELATION_GREATER}
			})
			return req
		}},
		{named: "nesting is over the limit of 8", request: func(over int) *kvpb.Request {
			req := txnReq(putOp("k", nil))
			for range kv.MaxNesting - 1 + over {
				req = txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: req.GetTxn()})
			}
			return req
		}},
		{named: "TTL is 999 ms", request: func(over int) *kvpb.Request {
			return openWith(func(s *kvpb.OpenSession) { s.TtlMs = kv.MinSessionTTL.Milliseconds() - int64(over) })
		}},
		{named: "TTL is 31536000001 ms", request: func(over int) *kvpb.Request {
			return openWith(func(s *kvpb.OpenSession) { s.TtlMs = kv.MaxSessionTTL.Milliseconds() + int64(over) })
		}},
		{named: "name size is over the limit of 256", request: func(over int) *kvpb.Request {
			return openReq(strings.Repeat("n", kv.MaxNameSize+over))
		}},
		{named: "metadata size is over the limit of 4 KiB", request: func(over int) *kvpb.Request {
			return openWith(func(s *kvpb.OpenSession) { s.Metadata = make([]byte, kv.MaxMetadataSize+over) })
		}},
		{named: "number of a session's keys is over the limit of 100000", prepare: func(m *member) {
			m.must(openReq("full"))
			putKeys(m, kv.MaxSessionKeys-1, 6, 1)
		}, request: func(over int) *kvpb.Request {
			return txnReq(repeat(1+over, func(i int) *kvpb.Op { return attach(numbered(i, 1)).GetTxn().ThenOps[0] })...)
		}},
		{named: "size of a session's keys is over the limit of 8 MiB", prepare: func(m *member) {
			m.must(openReq("full"))
			putKeys(m, kv.MaxSessionKeysSize/kv.MaxKeySize-1, kv.MaxKeySize, 1)
			m.must(attach("k"))
		}, request: func(over int) *kvpb.Request { return attach(strings.Repeat("x", kv.MaxKeySize-1+over)) }},
		{named: "number of ranges is over the limit of 50000", prepare: func(m *member) {
			for keys := range slices.Chunk(repeat(kv.MaxRanges-2, func(i int) string { return numbered(i, 6) }), kv.MaxOps) {
				m.must(splitReq(keys...))
			}
		}, request: func(over int) *kvpb.Request { return splitReq([]string{"x", "y"}[:1+over]...) }},
	} {
		t.Run(tc.named, func(t *testing.T) {
			t.Parallel()
			m := newMember(t)
			if tc.prepare != nil {
				tc.prepare(m)
			}
			before := m.Meta()
			wantError(t, backend.DecodeError(m.do(tc.request(1)).Error), kv.ErrLimit, tc.named)
			if after := m.Meta(); after.Lsn != before.Lsn || after.LastRange != before.LastRange || after.LastSession != before.LastSession {
				t.Fatalf("the refusal changed the store from %v to %v", before, after)
			}
			m.must(tc.request(0))

			// However much a session holds, it can end.
			attached := m.stored(spaceSessionKeys)
			if m.must(endReq(1)); attached > 0 && m.listRanges()[0].Keys != 0 {
				t.Fatalf("a session's %d keys outlived it: %v", attached, m.listRanges())
			}
		})
	}
}

func TestSessionLimit(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	m.must(repeat(kv.MaxSessions, func(int) *kvpb.Request { return openReq(strings.Repeat("n", 40)) })...)
	wantError(t, backend.DecodeError(m.do(openReq("extra")).Error), kv.ErrLimit, "number of sessions is over the limit of 50000")
	m.must(endReq(1), openReq("extra"))

	listed, pages, list := 0, 0, &kvpb.ListSessions{}
	for more := true; more; pages++ {
		resp := m.do(&kvpb.Request{Op: &kvpb.Request_ListSessions{ListSessions: list}})
		listed, more, list.After = listed+len(resp.Sessions), resp.More, resp.Sessions[len(resp.Sessions)-1].Id
	}
	if listed != kv.MaxSessions || pages < 2 {
		t.Fatalf("listed %d sessions in %d pages, want %d in several", listed, pages, kv.MaxSessions)
	}
}

func TestRangeListIsCutIntoPages(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	const cuts = 300
	m.must(splitReq(repeat(cuts, func(i int) string { return numbered(i, kv.MaxKeySize) })...))
	listed, pages, list := 0, 0, &kvpb.ListRanges{}
	for more := true; more; pages++ {
		resp := m.do(&kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: list}})
		listed, more, list.Span = listed+len(resp.Ranges), resp.More, &kvpb.Span{Start: resp.Ranges[len(resp.Ranges)-1].Span.End}
	}
	if listed != cuts+1 || pages < 2 {
		t.Fatalf("listed %d ranges in %d pages, want %d in several", listed, pages, cuts+1)
	}
}
