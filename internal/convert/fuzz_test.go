package convert_test

import (
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// FuzzAnswer reads any bytes as a client reads a member's answers, in which any
// field may be missing and any enum unknown.
func FuzzAnswer(f *testing.F) {
	nested := &kvpb.TxnResult{Ops: []*kvpb.OpResult{{Items: []*kvpb.Item{{Key: []byte("k")}}}, {Txn: &kvpb.TxnResult{}}}}
	for _, answer := range []proto.Message{
		&kvpb.Response{Lsn: 7, Txn: nested, Ranges: []*kvpb.Range{{}}, Sessions: []*kvpb.Session{{}}},
		&kvpb.Response{Error: &kvpb.Error{Code: kvpb.Error_CODE_DAMAGED, Message: "why"}},
		&kvpb.Response{Error: &kvpb.Error{Code: 99}},
		&kvpb.StatusResponse{Members: []*kvpb.Member{{Role: 99}}},
	} {
		data, err := proto.Marshal(answer)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if status := new(kvpb.StatusResponse); proto.Unmarshal(data, status) == nil && len(convert.Status(status).Members) != len(status.Members) {
			t.Fatalf("%v loses members", status)
		}
		resp := new(kvpb.Response)
		if proto.Unmarshal(data, resp) != nil {
			return
		}
		convert.Each(resp.Ranges, convert.Range)
		convert.Each(resp.Sessions, convert.Session)
		if result := convert.Result(resp.Lsn, resp.Txn); len(result.Ops) != len(resp.Txn.GetOps()) {
			t.Fatalf("%v is read as %+v", resp, result)
		}
		err := backend.DecodeError(resp.Error)
		if (err == nil) != (resp.Error == nil) {
			t.Fatalf("%v is read as %v", resp.Error, err)
		}
		// A code that this build does not know must promise nothing.
		if err != nil {
			if code := backend.EncodeError(err).Code; code != resp.Error.Code && code != kvpb.Error_CODE_OUTCOME_UNKNOWN {
				t.Fatalf("%v is read as %v", resp.Error, code)
			}
		}
	})
}
