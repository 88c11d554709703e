package fsm

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestQueriesTogetherAnswerAsEachAlone(t *testing.T) {
	m := newMember(t)
	first := m.must(txnReq(putOp("a", []byte("old")), putOp("c", []byte("c")), putOp("large", make([]byte, pageSize)))).Lsn
	m.must(openReq("session"))
	check(t, m.Flush())
	m.must(txnReq(putOp("a", []byte("new")), putOp("b", []byte("b"))))
	scan := &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: spanPB("a", "d")}
	kinds := []*kvpb.Request{
		readReq(0, getOp("a")), readReq(first, getOp("a")), readReq(0, getOp("b")), readReq(first, getOp("b")),
		readReq(0, getOp("missing")), readReq(0, scan), readReq(first, scan), readReq(first+100, getOp("a")),
		readReq(0, getOp("large")), {Op: &kvpb.Request_ListSessions{ListSessions: &kvpb.ListSessions{}}},
	}
	var reqs []*kvpb.Request
	for _, a := range kinds {
		for _, b := range kinds {
			reqs = append(reqs, a, b)
		}
	}

	v := m.View()
	defer v.Close()
	longest := 0
	for len(reqs) > 0 {
		resps, size := v.QuerySome(reqs), 0
		for i, resp := range resps {
			if want := v.Query(reqs[i]); !proto.Equal(resp, want) {
				t.Fatalf("%v: got %v, want %v", reqs[i], resp, want)
			}
			size += proto.Size(resp)
		}
		if size > 2*pageSize {
			t.Fatalf("%d responses of %d bytes were held at once", len(resps), size)
		}
		reqs, longest = reqs[len(resps):], max(longest, len(resps))
	}
	if longest < 2 {
		t.Fatal("no queries were answered together")
	}
}

func TestReadWithoutABodyIsAnEmptyRead(t *testing.T) {
	v := newMember(t).View()
	defer v.Close()
	got := v.Query(&kvpb.Request{Op: &kvpb.Request_Read{}})
	if want := v.Query(readReq(0)); got.Error != nil || !proto.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}
