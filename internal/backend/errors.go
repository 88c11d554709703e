package backend

import (
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// ErrForgotten answers a request whose id the store no longer remembers. This
// attempt did nothing, but an earlier one may have.
var ErrForgotten = fmt.Errorf("%w: the store no longer remembers this request", kv.ErrOutcomeUnknown)

// ErrNoSpace is the [kv.ErrUnavailable] of new data that the disks cannot take.
var ErrNoSpace = fmt.Errorf("%w: no room", kv.ErrUnavailable)

// ErrKeyReused is the [kv.ErrInvalid] of an idempotency key that has a receipt for another request.
var ErrKeyReused = fmt.Errorf("%w: this idempotency key was used for another request", kv.ErrInvalid)

type errorKind struct {
	err    error
	code   kvpb.Error_Code
	status codes.Code
}

// errorKinds is the one table of errors. The first match wins, so an error
// stands before any that it wraps, and unknown outcomes before all refusals.
var errorKinds = [...]errorKind{
	{ErrForgotten, kvpb.Error_CODE_FORGOTTEN, codes.Unknown},
	{kv.ErrOutcomeUnknown, kvpb.Error_CODE_OUTCOME_UNKNOWN, codes.Unknown},
	{kv.ErrOverloaded, kvpb.Error_CODE_OVERLOADED, codes.ResourceExhausted},
	{ErrNoSpace, kvpb.Error_CODE_NO_SPACE, codes.Unavailable},
	{kv.ErrUnavailable, kvpb.Error_CODE_UNAVAILABLE, codes.Unavailable},
	{kv.ErrFenced, kvpb.Error_CODE_FENCED, codes.Aborted},
	{kv.ErrLeased, kvpb.Error_CODE_LEASED, codes.FailedPrecondition},
	{kv.ErrSessionEnded, kvpb.Error_CODE_SESSION_ENDED, codes.FailedPrecondition},
	{kv.ErrNotFound, kvpb.Error_CODE_NOT_FOUND, codes.NotFound},
	{kv.ErrTrimmed, kvpb.Error_CODE_TRIMMED, codes.OutOfRange},
	{kv.ErrFutureLSN, kvpb.Error_CODE_FUTURE_LSN, codes.OutOfRange},
	{ErrKeyReused, kvpb.Error_CODE_KEY_REUSED, codes.InvalidArgument},
	{kv.ErrInvalid, kvpb.Error_CODE_INVALID, codes.InvalidArgument},
	{kv.ErrLimit, kvpb.Error_CODE_LIMIT, codes.InvalidArgument},
	{kv.ErrDenied, kvpb.Error_CODE_DENIED, codes.PermissionDenied},
	{kv.ErrWrongStore, kvpb.Error_CODE_WRONG_STORE, codes.FailedPrecondition},
	{kv.ErrVersion, kvpb.Error_CODE_VERSION, codes.Unimplemented},
	{kv.ErrDamaged, kvpb.Error_CODE_DAMAGED, codes.DataLoss},
	{kv.ErrClosed, kvpb.Error_CODE_CLOSED, codes.Unavailable},
}

// kindOf finds the row for err. An error that nobody classified promises
// nothing, so its outcome is unknown.
func kindOf(err error) errorKind {
	for _, kind := range errorKinds {
		if errors.Is(err, kind.err) {
			return kind
		}
	}
	return errorKinds[1]
}

// EncodeError returns the wire form of err.
func EncodeError(err error) *kvpb.Error {
	return &kvpb.Error{Code: kindOf(err).code, Message: strings.ToValidUTF8(err.Error(), "?")}
}

// DecodeError undoes [EncodeError]. It returns nil for nil.
func DecodeError(e *kvpb.Error) error {
	if e == nil {
		return nil
	}
	for _, kind := range errorKinds {
		if kind.code == e.GetCode() {
			return &wireError{kind.err, e.GetMessage()}
		}
	}
	return &wireError{kv.ErrOutcomeUnknown, e.GetMessage()}
}

// Failure returns the response that reports err.
func Failure(err error) *kvpb.Response {
	return &kvpb.Response{Error: EncodeError(err)}
}

// ToStatus returns the error with which an RPC reports e.
func ToStatus(e *kvpb.Error) error {
	s := status.New(kindOf(DecodeError(e)).status, e.GetMessage())
	if detailed, err := s.WithDetails(e); err == nil {
		s = detailed
	}
	return s.Err()
}

// FromStatus returns what a member reported through [ToStatus], or nil if the
// RPC failed for a reason of gRPC's own.
func FromStatus(err error) *kvpb.Error {
	for _, detail := range status.Convert(err).Details() {
		if e, ok := detail.(*kvpb.Error); ok {
			return e
		}
	}
	return nil
}

type wireError struct {
	kind    error
	message string
}

func (e *wireError) Error() string { return e.message }
func (e *wireError) Unwrap() error { return e.kind }
