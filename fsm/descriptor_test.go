package fsm

import (
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestCopyRangeLeavesNoFieldOut(t *testing.T) {
	fields := new(statepb.Range).ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		field, r := fields.Get(i), new(statepb.Range)
		value := map[protoreflect.Kind]protoreflect.Value{
			protoreflect.Uint64Kind: protoreflect.ValueOfUint64(1),
			protoreflect.Int64Kind:  protoreflect.ValueOfInt64(1),
			protoreflect.Sint64Kind: protoreflect.ValueOfInt64(1),
			protoreflect.BoolKind:   protoreflect.ValueOfBool(true),
			protoreflect.StringKind: protoreflect.ValueOfString("x"),
			protoreflect.BytesKind:  protoreflect.ValueOfBytes([]byte("x")),
		}[field.Kind()]
		if field.IsList() {
			r.ProtoReflect().Mutable(field).List().Append(value)
		} else {
			r.ProtoReflect().Set(field, value)
		}
		if !proto.Equal(copyRange(r), r) {
			t.Errorf("a copy lacks %s", field.Name())
		}
	}
}

func TestRestartFindsDescriptorsThatWereNotStored(t *testing.T) {
	m := newMember(t)
	m.must(splitReq("m"))
	for _, step := range []func(){
		func() { m.must(txnReq(putOp("a", []byte("one")), putOp("z", nil)), txnReq(putOp("b", []byte("two")))) },
		func() { trimByPlan(m, time.Time{}, 1) },
		func() { m.must(txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: []byte("a")})); m.sweep() },
		func() { m.must(mergeReq("m"), txnReq(putOp("c", []byte("three")))) },
	} {
		step()
		want := m.state.ranges.byID.Values()
		m.restart()
		wantEqual(t, "the descriptors", m.state.ranges.byID.Values(), want)
	}
}
