package jsonform

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestForms(t *testing.T) {
	item := kv.Item{Key: []byte("<a>"), CreateLSN: 2, ModLSN: 3, Version: 2}
	binary := kv.Item{Key: []byte{0xff}, Value: []byte{0xfe}, CreateLSN: 4, ModLSN: 4, Version: 1}
	last := kv.Span{Start: []byte("m"), End: []byte(kv.Reserved)}
	txn := kv.Txn{Else: []kv.Op{
		kv.Get(item.Key), kv.Delete(item.Key),
		kv.Nested(kv.Txn{Then: []kv.Op{{Kind: kv.OpScan, KeysOnly: true}, kv.Put(item.Key, nil)}}),
	}}
	result := kv.Result{LSN: 7, Ops: []kv.OpResult{{}, {}, {
		Txn: &kv.Result{LSN: 7, Succeeded: true, Ops: []kv.OpResult{{Items: []kv.Item{item}, More: true}, {}}},
	}}}

	for _, c := range []struct {
		form any
		want string
	}{
		{ItemOf(item), `{"key":"<a>","value":"","create_lsn":2,"mod_lsn":3,"version":2}`},
		{ItemOf(binary), `{"key_base64":"/w==","value_base64":"/g==","create_lsn":4,"mod_lsn":4,"version":1}`},
		{
			ChangeOf(9, 5, kv.Change{Item: kv.Item{Key: []byte("a"), ModLSN: 9}, Deleted: true}),
			`{"lsn":9,"range_id":5,"op":"delete","key":"a","mod_lsn":9}`,
		},
		{ResetOf(9, last), `{"lsn":9,"op":"reset","start":"m","end":""}`},
		{FenceOf(kv.Fence{RangeID: 3, Term: 1, Epoch: 2}), `{"fence":"3.1.2","range_id":3,"term":1,"epoch":2}`},
		{
			RangeOf(kv.Range{ID: 5, Span: last, Holder: 8, Position: kv.Position{RangeID: 5, AppliedLSN: 9, AcceptedTerm: 1, AcceptedEpoch: 6}}),
			`{"range_id":5,"start":"m","end":"","holder":"session 8","session":8,"fence":"5.1.6","guarded":false,` +
				`"position":{"range_id":5,"applied_lsn":9,"accepted_term":1,"accepted_epoch":6},"horizon":0,"keys":0,"bytes":0,"history_bytes":0}`,
		},
		{
			ResultOf(txn, result),
			`{"lsn":7,"succeeded":false,"results":[{"op":"get","items":[]},{"op":"delete","deleted":0},{"op":"txn","succeeded":true,` +
				`"results":[{"op":"scan","items":[{"key":"<a>","create_lsn":2,"mod_lsn":3,"version":2}],"more":true},{"op":"put"}]}]}`,
		},
		{StatusOf(kv.Status{}), `{"store_id":"","timeline":0,"lsn":0,"term":0,"leader":"","members":[]}`},
	} {
		var got strings.Builder
		if err := NewEncoder(&got).Encode(c.form); err != nil {
			t.Fatal(err)
		}
		if got.String() != c.want+"\n" {
			t.Errorf("got  %swant %s", got.String(), c.want)
		}
	}
}
