package fsm

import (
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Each case takes request memory to a bound, and then one step past it. Client 2
// has been silent longest, which a restart must not obscure.
func TestRequestMemoryIsBounded(t *testing.T) {
	count := txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_ADD, Key: []byte("count"), Delta: 1})
	for _, tc := range []struct {
		name       string
		fill, pass func(m *member)
	}{
		{"clients", func(m *member) {
			m.must(repeat(maxClients-2, func(int) *kvpb.Request { return registerReq() })...)
		}, func(m *member) { m.must(registerReq()) }},
		{"silence", func(m *member) {
			m.now = m.now.Add(maxClientIdle)
			m.must(withID(1, 1, 0, count))
		}, func(m *member) {
			m.now = m.now.Add(time.Microsecond)
			m.apply(new(statepb.Entry))
		}},
		{"answers", func(m *member) {
			m.must(repeat(maxAnswers/maxSequenceSpan, func(int) *kvpb.Request { return registerReq() })...)
			m.must(repeat(maxAnswers-2, func(i int) *kvpb.Request {
				return withID(uint64(3+i/maxSequenceSpan), uint64(1+i%maxSequenceSpan), 0, endReq(0))
			})...)
		}, func(m *member) { m.must(withID(1, 2, 0, endReq(0))) }},
		{"bytes", func(m *member) {
			m.must(txnReq(putOp("big", make([]byte, kv.MaxValueSize))))
			m.must(repeat(maxAnswersSize/kv.MaxValueSize-1, func(i int) *kvpb.Request {
				return withID(1, uint64(2+i), 0, txnReq(getOp("big")))
			})...)
		}, func(m *member) { m.must(withID(1, 1000, 0, txnReq(getOp("big")))) }},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			m := newMember(t)
			m.must(registerReq(), registerReq(), withID(2, 1, 0, count), withID(1, 1, 0, count))
			tc.fill(m)
			m.restart()
			if m.state.memory.clients[2] == nil {
				t.Fatal("a client was forgotten at the bound")
			}
			tc.pass(m)
			lsn := m.Meta().Lsn
			for sequence := range uint64(2) {
				if e := m.do(withID(2, sequence+1, 0, count)).Error; e.GetCode() != kvpb.Error_CODE_FORGOTTEN || e.GetDecided() {
					t.Fatalf("request %d of the forgotten client: %v", sequence+1, e)
				}
			}
			// Only "bytes" leaves client 1 over the bound all by itself.
			if resp := m.do(withID(1, 1, 0, count)); (resp.Lsn != 3) != (tc.name == "bytes") || m.Meta().Lsn != lsn {
				t.Fatalf("the other client's retry: %v, and the store went from LSN %d to %d", resp, lsn, m.Meta().Lsn)
			}
			m.restart() // fails on answers whose client is gone
		})
	}
}

func TestAnswersAreFreed(t *testing.T) {
	m := newMember(t)
	m.must(registerReq())
	put := txnReq(putOp("k", nil))
	for sequence := uint64(1); sequence <= 100; sequence++ {
		m.must(withID(1, sequence, sequence, put))
	}
	if n := m.stored(spaceAnswers); n != 1 {
		t.Fatalf("%d chunks of answers are stored, want 1", n)
	}

	// A client that never raises its floor has it raised for it.
	m.must(withID(1, 100+maxSequenceSpan, 0, put))
	if resp := m.must(withID(1, 100, 0, put)); resp.Lsn != 101 {
		t.Fatalf("at the bound, a retry got %v", resp)
	}
	m.must(withID(1, 101+maxSequenceSpan, 0, put))
	if resp := m.do(withID(1, 100, 0, put)); resp.Error.GetCode() != kvpb.Error_CODE_FORGOTTEN {
		t.Fatalf("past the bound, a retry got %v", resp)
	}
}
