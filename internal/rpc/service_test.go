package rpc

import (
	"errors"
	"io"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestPeerThatStopsReadingIsNotRead(t *testing.T) {
	const requests = 2 * streamBudget / kv.MaxValueSize
	result := &kvpb.TxnResult{Ops: []*kvpb.OpResult{{Items: []*kvpb.Item{{Value: make([]byte, responseWindow)}}}}}
	b := &script{call: func(_ *kvpb.Request, done func(*kvpb.Response)) { done(&kvpb.Response{Txn: result}) }}
	conn := serve(t, b, "a").dial(t, Options{})
	stream, err := conn.store.Calls(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	get := &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_GET, Key: []byte("k")}}}
	batch := new(kvpb.Requests)
	for tag := range uint64(requests) {
		batch.Tags = append(batch.Tags, tag)
		batch.Requests = append(batch.Requests, &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: get}}})
	}
	if err := errors.Join(stream.Send(batch), stream.CloseSend()); err != nil {
		t.Fatal(err)
	}

	eventually(t, "the budget is spent", func() bool { return b.calls.Load() >= requests/2-2 })
	for range 50 { // time enough to run the rest, if nothing held it back
		if _, err := conn.Status(t.Context(), &kvpb.StatusRequest{}); err != nil {
			t.Fatal(err)
		}
	}
	if n := b.calls.Load(); n > requests/2+16 {
		t.Fatalf("%d of %d requests ran while no response was read", n, requests)
	}

	// The half-closed stream ends only after every answer.
	answered := 0
	for {
		responses, err := stream.Recv()
		if err != nil {
			if !errors.Is(err, io.EOF) || answered != requests {
				t.Fatalf("the stream ended with %v after %d of %d answers", err, answered, requests)
			}
			return
		}
		answered += len(responses.GetTags())
	}
}

func TestChargeCoversWhatARequestCanReturn(t *testing.T) {
	get := &kvpb.Op{Kind: kvpb.Op_KIND_GET}
	for name, c := range map[string]struct {
		ops  []*kvpb.Op
		want int
	}{
		"put":                 {[]*kvpb.Op{{Kind: kvpb.Op_KIND_PUT}}, 0},
		"put, previous":       {[]*kvpb.Op{{Kind: kvpb.Op_KIND_PUT, Previous: true}}, kv.MaxValueSize},
		"span delete, before": {[]*kvpb.Op{{Kind: kvpb.Op_KIND_DELETE_SPAN, Previous: true}}, kv.MaxResultSize},
		"scan":                {[]*kvpb.Op{{Kind: kvpb.Op_KIND_SCAN}}, kv.MaxResultSize},
		"many gets":           {[]*kvpb.Op{get, get, get}, kv.MaxResultSize},
		"nested get":          {[]*kvpb.Op{{Kind: kvpb.Op_KIND_TXN, Txn: &kvpb.Txn{ElseOps: []*kvpb.Op{get}}}}, kv.MaxValueSize},
	} {
		if got := backend.LargestResult(&kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: c.ops}}}); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
