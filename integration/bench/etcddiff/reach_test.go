package etcddiff

import (
	"fmt"
	"slices"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Scripts must reach every field and enum value of these messages and of those
// within them, in calls that etcd accepted.
var wantedMessages = []proto.Message{
	&pb.TxnRequest{}, &pb.TxnResponse{}, &pb.CompactionRequest{},
	&pb.LeaseGrantRequest{}, &pb.LeaseRevokeRequest{}, &pb.LeaseKeepAliveRequest{}, &pb.LeaseKeepAliveResponse{},
	&pb.LeaseTimeToLiveRequest{}, &pb.LeaseTimeToLiveResponse{}, &pb.LeaseLeasesResponse{},
	&pb.WatchRequest{}, &pb.WatchResponse{},
}

// wantedErrors must each be etcd's answer to some step.
var wantedErrors = []error{
	rpctypes.ErrGRPCEmptyKey, rpctypes.ErrGRPCKeyNotFound, rpctypes.ErrGRPCValueProvided, rpctypes.ErrGRPCLeaseProvided,
	rpctypes.ErrGRPCTooManyOps, rpctypes.ErrGRPCDuplicateKey, rpctypes.ErrGRPCInvalidSortOption,
	rpctypes.ErrGRPCCompacted, rpctypes.ErrGRPCFutureRev, rpctypes.ErrGRPCRequestTooLarge,
	rpctypes.ErrGRPCLeaseNotFound, rpctypes.ErrGRPCLeaseExist, rpctypes.ErrGRPCLeaseTTLTooLarge,
}

// wantedOthers are the marks that follow from neither list.
var wantedOthers = []string{
	"ResourceExhausted", "Internal", "Unimplemented",
	"*etcdserverpb.RangeRequest", "etcddiff.streamed", "*etcdserverpb.PutRequest", "*etcdserverpb.DeleteRangeRequest",
	"watch from the past", "watch from the future",
	"refused watch: mvcc: watcher range is empty",
	"refused watch: mvcc: duplicate watch ID provided on the WatchStream",
}

// reach is the set of things that scripts have done.
type reach map[string]bool

func (r reach) add(s script) {
	if s.fragments > 0 {
		r["etcdserverpb.WatchResponse.fragment"] = true
	}
	for _, step := range s.steps {
		if err := step.want.err; err != nil {
			r[err.Message()], r[err.Code().String()] = true, true
			continue
		}
		r[fmt.Sprintf("%T", step.request)] = true
		r.addFields(step.request.ProtoReflect())
		for _, m := range step.want.messages {
			r.addFields(m.ProtoReflect())
		}
		if w, ok := step.request.(*pb.WatchRequest); ok && w.GetCreateRequest() != nil {
			r.addWatch(w.GetCreateRequest().StartRevision, step.want.messages[0].(*pb.WatchResponse))
		}
	}
}

func (r reach) addWatch(start int64, ack *pb.WatchResponse) {
	switch {
	case ack.Canceled:
		r["refused watch: "+ack.CancelReason] = true
	case start > ack.Header.Revision+1:
		r["watch from the future"] = true
	case start > 0 && start < ack.Header.Revision:
		r["watch from the past"] = true
	}
}

func (r reach) addFields(m protoreflect.Message) {
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		r[string(field.FullName())] = true
		add := func(v protoreflect.Value) {
			if field.Message() != nil {
				r.addFields(v.Message())
			} else if field.Enum() != nil {
				r[enumMark(field, v.Enum())] = true
			}
		}
		if !field.IsList() {
			add(v)
			return true
		}
		for i := range v.List().Len() {
			add(v.List().Get(i))
		}
		return true
	})
}

func enumMark(field protoreflect.FieldDescriptor, n protoreflect.EnumNumber) string {
	return fmt.Sprintf("%s=%d", field.FullName(), n)
}

// missing lists what is wanted and was not reached.
func (r reach) missing() string {
	wanted := slices.Clone(wantedOthers)
	for _, err := range wantedErrors {
		wanted = append(wanted, status.Convert(err).Message())
	}
	var want func(protoreflect.MessageDescriptor)
	want = func(m protoreflect.MessageDescriptor) {
		for i := range m.Fields().Len() {
			field := m.Fields().Get(i)
			if slices.Contains(wanted, string(field.FullName())) {
				continue
			}
			wanted = append(wanted, string(field.FullName()))
			if field.Message() != nil {
				want(field.Message())
			} else if enum := field.Enum(); enum != nil {
				for j := 1; j < enum.Values().Len(); j++ { // the first is never sent
					wanted = append(wanted, enumMark(field, enum.Values().Get(j).Number()))
				}
			}
		}
	}
	for _, m := range wantedMessages {
		want(m.ProtoReflect().Descriptor())
	}
	return strings.Join(slices.DeleteFunc(wanted, func(mark string) bool { return r[mark] }), "\n")
}
