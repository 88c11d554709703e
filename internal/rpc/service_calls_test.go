package rpc

import (
	"errors"
	"sync/atomic"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestSmallReadsAreAdmittedTogetherAndASurpriseIsBounded(t *testing.T) {
	const reads = 2000
	get := &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_GET, Key: []byte("k")}}}}}}
	var arrived atomic.Int64
	held := make(chan func(*kvpb.Response), reads)
	conn := serve(t, &script{call: func(_ *kvpb.Request, done func(*kvpb.Response)) {
		if arrived.Add(1) <= reads {
			done(&kvpb.Response{Lsn: 1})
		} else {
			held <- done
		}
	}}, "a").dial(t, Options{})
	stream, err := conn.store.Calls(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	batch := new(kvpb.Requests)
	for tag := range uint64(reads) {
		batch.Tags, batch.Requests = append(batch.Tags, tag), append(batch.Requests, get)
	}
	send := func() {
		if err := stream.Send(batch); err != nil {
			t.Fatal(err)
		}
	}
	receive := func() (kept int) {
		for answered := 0; answered < reads; {
			batch, err := stream.Recv()
			if err != nil {
				t.Fatal(err)
			}
			for _, resp := range batch.Responses {
				answered++
				if err := backend.DecodeError(resp.Error); err == nil {
					kept++
				} else if !errors.Is(err, kv.ErrOverloaded) {
					t.Fatal(err)
				}
			}
		}
		return kept
	}
	send()
	if kept := receive(); kept != reads {
		t.Fatalf("%d of %d small reads were answered", kept, reads)
	}

	send()
	eventually(t, "all reads are under way at once", func() bool { return len(held) == reads })
	large := &kvpb.TxnResult{Ops: []*kvpb.OpResult{{Items: []*kvpb.Item{{Value: make([]byte, kv.MaxValueSize)}}}}}
	for range reads {
		(<-held)(&kvpb.Response{Txn: large})
	}
	if kept, most := receive(), serverBacklog/kv.MaxValueSize+3; kept == 0 || kept > most {
		t.Fatalf("%d large results were kept for a peer that did not read, want at most %d", kept, most)
	}
}
