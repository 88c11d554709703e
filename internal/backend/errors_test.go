package backend

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestErrorsCrossTheWire(t *testing.T) {
	unused := map[kvpb.Error_Code]bool{}
	for code := range kvpb.Error_Code_name {
		unused[kvpb.Error_Code(code)] = code != 0
	}
	for _, kind := range errorKinds {
		sent := fmt.Errorf("detail: %w", kind.err)
		encoded := EncodeError(sent)
		encoded.Decided, unused[encoded.Code] = true, false
		carried := ToStatus(encoded)
		got := DecodeError(FromStatus(carried))
		if got.Error() != sent.Error() || status.Code(carried) != kind.status || !FromStatus(carried).Decided {
			t.Errorf("%v arrives as %v in %v", sent, got, carried)
		}
		for _, other := range errorKinds {
			if errors.Is(got, other.err) != errors.Is(sent, other.err) {
				t.Errorf("whether %q is %q changes on the wire", sent, other.err)
			}
		}
	}
	for code, missing := range unused {
		if missing {
			t.Errorf("no error has %v", code)
		}
	}
}

func TestWhatPromisesNothingIsUnknown(t *testing.T) {
	for _, e := range []*kvpb.Error{
		EncodeError(context.Canceled),
		EncodeError(errors.Join(kv.ErrFenced, kv.ErrOutcomeUnknown)),
		EncodeError(ErrForgotten),
		{Code: 99},
		{},
	} {
		if err := DecodeError(e); !errors.Is(err, kv.ErrOutcomeUnknown) || errors.Is(err, kv.ErrFenced) {
			t.Errorf("%v does not decode as an unknown outcome", e)
		}
	}
	if e := FromStatus(status.Error(codes.Unavailable, "connection reset")); e != nil || DecodeError(e) != nil {
		t.Errorf("gRPC's own failure reads as the member's: %v", e)
	}
}

func TestMessagesAreUTF8(t *testing.T) {
	if e := FromStatus(ToStatus(EncodeError(fmt.Errorf("%w: \xff", kv.ErrInvalid)))); e.GetMessage() != "invalid request: ?" {
		t.Fatalf("got %v", e)
	}
}
