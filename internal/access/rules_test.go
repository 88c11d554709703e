package access_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// level orders the callers of these tests by what they may do.
type level int

const (
	nobody level = iota
	reader       // like the next two, of the prefix "a/"
	writer
	admin
	operator // an admin of the whole store
)

func (s *secured) levels() []wire {
	return []wire{
		s.wire(kv.Token{}), s.wire(s.token("r", kv.RightRead, "a/")), s.wire(s.token("w", kv.RightWrite, "a/")),
		s.wire(s.token("a", kv.RightAdmin, "a/")), s.wire(s.token("o", kv.RightAdmin, "")),
	}
}

func wantFrom(t *testing.T, what string, least, caller level, err error) {
	t.Helper()
	if errors.Is(err, kv.ErrDenied) != (caller < least) {
		t.Errorf("%s needs level %d, and at level %d gave %v", what, least, caller, err)
	}
}

func TestEveryRequestHasARule(t *testing.T) {
	const (
		inside = `span{start:"a/" end:"a0"}`
		hash   = `hash:"0123456789abcdef0123456789abcdef"`
	)
	rules := map[string]level{
		`read{txn{then_ops{kind:KIND_GET key:"a/1"} then_ops{kind:KIND_SCAN ` + inside + `}}}`: reader,
		`txn{compares{field:1 relation:1 key:"a/1"} else_ops{kind:KIND_PUT key:"a/1"}}`:        writer,

		`list_ranges{}`: reader, `list_ranges{span{start:"b"}}`: operator, `list_sessions{}`: reader,
		`register{}`: writer, `open_session{ttl_ms:60000}`: writer, `renew_session{session:999}`: writer, `end_session{session:999}`: writer,
		`acquire{session:999 ` + inside + `}`: writer, `acquire{session:999 span{start:"a/"}}`: operator,
		`release{fence{range_id:999}}`: writer, `transfer{fence{range_id:999}}`: writer,
		`revoke{` + inside + `}`: admin, `revoke{span{end:"a0"}}`: operator,
		`guard{` + inside + `}`: admin, `guard{span{start:"a/" end:"a1"}}`: operator,
		`split{keys:"a/" keys:"a0"}`: admin, `split{keys:"a/" keys:"b"}`: operator,
		`merge{key:"a/none"}`: admin, `merge{key:"a/"}`: operator, `merge{key:"a0"}`: operator,
		`compact{lsn:1}`: operator,
		`list_tokens{}`:  admin, `revoke_token{name:"none"}`: admin, `revoke_token{name:"other"}`: operator,
		`create_token{grant{name:"n" right:RIGHT_ADMIN prefix:"a/b"} ` + hash + `}`: admin,
		`create_token{grant{name:"n" right:RIGHT_READ prefix:"a"} ` + hash + `}`:    operator,
	}
	// One part that reaches outside denies a transaction, wherever it stands.
	for _, part := range []string{
		`compares{field:1 relation:1 key:"b"}`, `compares{field:1 relation:1 span{start:"a/"}}`,
		`then_ops{kind:KIND_GET key:"a"}`, `else_ops{kind:KIND_GET key:"a0"}`, `else_ops{kind:KIND_SCAN span{}}`,
		`then_ops{kind:KIND_PUT key:"b"}`, `else_ops{kind:KIND_ADD key:"b"}`, `else_ops{kind:KIND_DELETE key:"b"}`,
		`then_ops{kind:KIND_DELETE_SPAN span{start:"a/" end:"a0\x00"}}`,
	} {
		for _, txn := range []string{part, `else_ops{kind:KIND_TXN txn{then_ops{kind:KIND_TXN txn{` + part + `}}}}`} {
			rules[`txn{`+txn+`}`], rules[`read{txn{`+txn+`}}`] = operator, operator
		}
	}

	s := newSecured(t, 1)
	callers := s.levels()
	s.token("other", kv.RightRead, "b/")
	unruled := map[string]bool{}
	for ops, i := new(kvpb.Request).ProtoReflect().Descriptor().Oneofs().ByName("op").Fields(), 0; i < ops.Len(); i++ {
		unruled[string(ops.Get(i).Name())] = true
	}
	for text, least := range rules {
		req := new(kvpb.Request)
		check(t, prototext.Unmarshal([]byte(text), req))
		op, _, _ := strings.Cut(text, "{")
		delete(unruled, op)
		check(t, s.Client().Split(s.ctx, []byte("a/"), []byte("a0")))
		for caller, w := range callers {
			wantFrom(t, text, least, level(caller), second(w.call(req)))
		}
	}
	for op := range unruled {
		t.Errorf("%s has no rule here", op)
	}
}

// invoke sends one message to a method of any kind, and awaits the first answer.
func (w wire) invoke(method string, req proto.Message) error {
	ctx, cancel := context.WithCancel(w.ctx)
	defer cancel()
	stream, err := w.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(req), stream.CloseSend() // RecvMsg says why they failed
	if err := stream.RecvMsg(new(emptypb.Empty)); !errors.Is(err, io.EOF) {
		return decode(err)
	}
	return nil
}

func TestEveryRPCHasARule(t *testing.T) {
	inside, outside := &kvpb.Span{Start: []byte("a/"), End: []byte("a0")}, &kvpb.Span{Start: []byte("a/")}
	follow := func(span *kvpb.Span) *kvpb.FollowControl {
		return &kvpb.FollowControl{Control: &kvpb.FollowControl_Request{Request: &kvpb.FollowRequest{Span: span}}}
	}
	type rule struct {
		method string
		req    proto.Message
		least  level
	}
	rules := []rule{
		{kvpb.Store_Call_FullMethodName, &kvpb.Request{Op: &kvpb.Request_Register{Register: &kvpb.Register{}}}, writer},
		{kvpb.Store_Calls_FullMethodName, &kvpb.Requests{}, reader},
		{kvpb.Store_Scan_FullMethodName, &kvpb.ScanRequest{Span: inside}, reader},
		{kvpb.Store_Scan_FullMethodName, &kvpb.ScanRequest{Span: outside}, operator},
		{kvpb.Store_Follow_FullMethodName, follow(inside), reader},
		{kvpb.Store_Follow_FullMethodName, follow(outside), operator},
		{kvpb.Store_Status_FullMethodName, &kvpb.StatusRequest{}, reader},
		{kvpb.Store_RemoveMember_FullMethodName, &kvpb.RemoveMemberRequest{}, operator},
		{kvpb.Store_Backup_FullMethodName, &kvpb.BackupRequest{}, operator},
		{kvpb.Store_Verify_FullMethodName, &kvpb.VerifyRequest{}, operator},
		{grpc_reflection_v1.ServerReflection_ServerReflectionInfo_FullMethodName, &emptypb.Empty{}, reader},
		{grpc_health_v1.Health_Check_FullMethodName, &emptypb.Empty{}, nobody},
		{grpc_health_v1.Health_Watch_FullMethodName, &emptypb.Empty{}, nobody},
	}
	s := newSecured(t, 1)
	callers, stranger := s.levels(), s.wire(kv.NewSecret().Token())
	for _, r := range rules {
		wantFrom(t, r.method, r.least, nobody, stranger.invoke(r.method, r.req))
		for caller, w := range callers {
			wantFrom(t, r.method, r.least, level(caller), w.invoke(r.method, r.req))
		}
	}
	service := kvpb.File_kv_kvpb_store_proto.Services().Get(0)
	for i := range service.Methods().Len() {
		method := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(i).Name())
		if !slices.ContainsFunc(rules, func(r rule) bool { return r.method == method }) {
			t.Errorf("%s has no rule here", method)
		}
	}
}
