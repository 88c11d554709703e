package integration

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

var (
	rpcRow  = regexp.MustCompile("(?m)^\\| (\\w+) \\| (`.*`) \\| (served|different|absent) \\|(.*)\\|$")
	rpcName = regexp.MustCompile("`(\\w+)`")
)

// etcdManual holds the manual's table to etcd's service descriptors, and to the
// server: what it calls absent answers Unimplemented, and nothing else does.
func etcdManual(u etcdUser) {
	page, err := os.ReadFile("../docs/etcd.md")
	u.check(err)
	listed := map[string]string{}
	for _, row := range rpcRow.FindAllStringSubmatch(string(page), -1) {
		service, names, state, how := row[1], row[2], row[3], row[4]
		if state == "different" && how == " " {
			u.t.Errorf("the manual does not say how %s differs", names)
		}
		for _, name := range rpcName.FindAllStringSubmatch(names, -1) {
			method := fmt.Sprintf("/etcdserverpb.%s/%s", service, name[1])
			if listed[method] != "" {
				u.t.Errorf("%s is listed twice", method)
			}
			listed[method] = state
		}
	}
	services := pb.File_rpc_proto.Services()
	for i := range services.Len() {
		service := services.Get(i)
		for j := range service.Methods().Len() {
			method := fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name())
			state, err := listed[method], u.callEmpty(method)
			if state == "" || (state == "absent") != (status.Code(err) == codes.Unimplemented) {
				u.t.Errorf("%s is listed as %q, and answers with error %v", method, state, err)
			}
			delete(listed, method)
		}
	}
	for method := range listed {
		u.t.Errorf("%s is listed, and etcd has no such call", method)
	}
}

// callEmpty sends the least request that is answered, and returns the first answer's error.
func (u etcdUser) callEmpty(method string) error {
	var req proto.Message = &emptypb.Empty{}
	if method == pb.Watch_Watch_FullMethodName {
		req = &pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{Key: []byte("manual")}}}
	}
	stream, err := u.etcd.ActiveConnection().NewStream(u.ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method, grpc.WaitForReady(true))
	u.check(err)
	if err := stream.SendMsg(req); !errors.Is(err, io.EOF) { // EOF says that the answer has come
		u.check(err)
	}
	u.check(stream.CloseSend())
	return stream.RecvMsg(&emptypb.Empty{})
}
