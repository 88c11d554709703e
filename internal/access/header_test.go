package access_test

import (
	"errors"
	"testing"

	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// begin sends the header of a call, and never its request.
func (w wire) begin(t *testing.T, method string) (outcome func() error) {
	t.Helper()
	stream, err := w.conn.NewStream(w.ctx, &grpc.StreamDesc{ClientStreams: true}, method)
	check(t, err)
	return func() error { return decode(stream.RecvMsg(new(kvpb.Response))) }
}

func TestAUnaryCallIsDeniedBeforeItsRequestArrives(t *testing.T) {
	s := newSecured(t, 1)
	w, service := s.wire(kv.Token{}), kvpb.Store_ServiceDesc
	for _, method := range service.Methods {
		denied(t, method.MethodName, w.begin(t, "/"+service.ServiceName+"/"+method.MethodName)())
	}
}

func TestAUnaryCallDoesNotOutlastItsToken(t *testing.T) {
	s := newSecured(t, 1)
	w := s.wire(s.token("app", kv.RightRead, ""))
	status := w.begin(t, kvpb.Store_Status_FullMethodName)
	call := w.begin(t, kvpb.Store_Call_FullMethodName)
	check(t, second(w.Status(w.ctx, new(kvpb.StatusRequest))))
	check(t, s.Client().RevokeToken(s.ctx, "app"))
	denied(t, "a status call", status())
	// It is denied if the revocation overtook its admission.
	if err := call(); !errors.Is(err, kv.ErrOutcomeUnknown) && !errors.Is(err, kv.ErrDenied) {
		t.Errorf("a call gave %v", err)
	}
}
