package backend

import (
	"bytes"
	"cmp"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Validate refuses a request that is malformed or past a limit. It looks at
// nothing but the request, so client, member and state machine all agree.
func Validate(req *kvpb.Request) error {
	if err := ValidateParts(req); err != nil {
		return err
	}
	return within("request size", proto.Size(req), kv.MaxRequestSize)
}

// ValidateParts is [Validate] but for the size of the whole, which is costly to find.
func ValidateParts(req *kvpb.Request) error {
	return cmp.Or(known(req), validID(req), validIdempotency(req), reach(req.GetReserved()).validOp(req))
}

// ValidateScan is [Validate] for a scan.
func ValidateScan(req *kvpb.ScanRequest) error {
	if req.GetSelection() != nil && req.GetAt() != 0 {
		return invalid("a scan with a selection gives its LSN there")
	}
	return cmp.Or(known(req), validSelection(req.GetSelection()), reach(req.GetReserved()).validSpan(req.GetSpan()))
}

// ValidateFollow is [Validate] for a follow request.
func ValidateFollow(req *kvpb.FollowRequest) error {
	cursor, r := req.GetCursor(), reach(req.GetReserved())
	for _, p := range cursor.GetPositions() {
		if p.GetAppliedLsn() > cursor.GetLsn() {
			return invalid("the position of range %d is at LSN %d, past the cursor's %d",
				p.GetRangeId(), p.GetAppliedLsn(), cursor.GetLsn())
		}
	}
	return cmp.Or(known(req), r.validFollowed(req), validName("follower name", req.GetName()),
		within("number of positions", len(cursor.GetPositions()), kv.MaxRanges))
}

func (r reach) validFollowed(req *kvpb.FollowRequest) error {
	last, more := req.GetSpan(), req.GetMoreSpans()
	if err := cmp.Or(r.validFilledSpan(last), within("number of followed spans", 1+len(more), kv.MaxRanges)); err != nil {
		return err
	}
	size := len(last.GetStart()) + len(last.GetEnd())
	for _, span := range more {
		if err := usersKeys.validFilledSpan(span); err != nil {
			return err
		}
		if end := last.GetEnd(); len(end) == 0 || bytes.Compare(span.GetStart(), end) < 0 {
			return invalid("followed spans must be in key order and not overlap: the one from %.64q comes after the one from %.64q",
				span.GetStart(), last.GetStart())
		}
		last, size = span, size+len(span.GetStart())+len(span.GetEnd())
	}
	return within("size of the followed spans", size, kv.MaxFollowSpansSize)
}

// reach says whether a request may name reserved keys.
type reach bool

const usersKeys reach = false

func validID(req *kvpb.Request) error {
	switch {
	case req.GetClient() == 0 && (req.GetSequence() != 0 || req.GetFloor() != 0):
		return invalid("a sequence or floor needs a client id")
	case req.GetClient() != 0 && req.GetSequence() == 0:
		return invalid("sequences start at 1")
	case req.GetFloor() > req.GetSequence():
		return invalid("floor %d is above sequence %d", req.GetFloor(), req.GetSequence())
	}
	return nil
}

func validIdempotency(req *kvpb.Request) error {
	switch once := req.GetIdempotency(); {
	case once == nil:
		return nil
	case req.GetClient() != 0:
		return invalid("a request has either a client id or an idempotency key")
	case len(once.Key) == 0:
		return invalid("the idempotency key is empty")
	default:
		return cmp.Or(known(once), within("idempotency key size", len(once.Key), kv.MaxNameSize),
			within("fingerprint size", len(once.Fingerprint), kv.MaxNameSize))
	}
}

func (r reach) validOp(req *kvpb.Request) error {
	switch op := req.GetOp().(type) {
	case *kvpb.Request_Txn:
		return (&txnCheck{reach: r}).txn(op.Txn, 1)
	case *kvpb.Request_Read:
		return r.validRead(op.Read)
	case *kvpb.Request_Register:
		return known(op.Register)
	case *kvpb.Request_OpenSession:
		return validSession(op.OpenSession)
	case *kvpb.Request_RenewSession:
		if (op.RenewSession.GetSession() == 0) == (op.RenewSession.GetFence() == nil) {
			return invalid("a renewal names either a session or a fence")
		}
		return cmp.Or(known(op.RenewSession), known(op.RenewSession.GetFence()))
	case *kvpb.Request_EndSession:
		return known(op.EndSession)
	case *kvpb.Request_Acquire:
		return cmp.Or(known(op.Acquire), r.validFilledSpan(op.Acquire.GetSpan()))
	case *kvpb.Request_Release:
		return cmp.Or(known(op.Release), known(op.Release.GetFence()))
	case *kvpb.Request_Transfer:
		return cmp.Or(known(op.Transfer), known(op.Transfer.GetFence()))
	case *kvpb.Request_Revoke:
		return cmp.Or(known(op.Revoke), r.validFilledSpan(op.Revoke.GetSpan()))
	case *kvpb.Request_Split:
		return validSplit(op.Split)
	case *kvpb.Request_Merge:
		return cmp.Or(known(op.Merge), r.validBoundary(op.Merge.GetKey()))
	case *kvpb.Request_Guard:
		return cmp.Or(known(op.Guard), usersKeys.validFilledSpan(op.Guard.GetSpan()))
	case *kvpb.Request_Compact:
		return known(op.Compact)
	case *kvpb.Request_ListRanges:
		return cmp.Or(known(op.ListRanges), r.validSpan(op.ListRanges.GetSpan()))
	case *kvpb.Request_ListSessions:
		return known(op.ListSessions)
	case *kvpb.Request_CreateToken:
		return validCreateToken(op.CreateToken)
	case *kvpb.Request_RevokeToken:
		return cmp.Or(known(op.RevokeToken), validTokenName(op.RevokeToken.GetName()))
	case *kvpb.Request_ListTokens:
		return known(op.ListTokens)
	}
	return invalid("the request has no operation")
}

func (r reach) validRead(read *kvpb.Read) error {
	if err := cmp.Or(known(read), (&txnCheck{reach: r}).txn(read.GetTxn(), 1)); err != nil {
		return err
	}
	if Writes(read.GetTxn()) {
		return invalid("a read cannot put, delete or add")
	}
	return nil
}

func validSession(open *kvpb.OpenSession) error {
	if ttl := open.GetTtlMs(); ttl < kv.MinSessionTTL.Milliseconds() || ttl > kv.MaxSessionTTL.Milliseconds() {
		return fmt.Errorf("%w: session TTL is %d ms, and must be from %v to %v",
			kv.ErrLimit, ttl, kv.MinSessionTTL, kv.MaxSessionTTL)
	}
	return cmp.Or(known(open), validName("session name", open.GetName()),
		within("session metadata size", len(open.GetMetadata()), kv.MaxMetadataSize))
}

func validSplit(split *kvpb.Split) error {
	for _, key := range split.GetKeys() {
		if err := usersKeys.validBoundary(key); err != nil {
			return err
		}
	}
	return cmp.Or(known(split), within("number of split keys", len(split.GetKeys()), kv.MaxOps))
}

func validName(what, name string) error {
	if !utf8.ValidString(name) {
		return invalid("%s %.64q is not UTF-8", what, name)
	}
	return within(what+" size", len(name), kv.MaxNameSize)
}

func (r reach) validKey(key []byte) error {
	return cmp.Or(within("key size", len(key), kv.MaxKeySize), r.validBoundary(key))
}

// A bound may be a byte longer than a key, to lie just after the longest one.
const maxBoundSize = kv.MaxKeySize + 1

func (r reach) validBoundary(key []byte) error {
	if len(key) == 0 {
		return invalid("the key is empty")
	}
	return r.validStart(key)
}

func (r reach) validStart(key []byte) error {
	if reserved.Is(key) && (r == usersKeys || !reserved.All().Contains(key)) {
		return invalid(`key %.64q is reserved, like all from "\xff\xff" up`, key)
	}
	return validBound(key)
}

func validBound(key []byte) error {
	if len(key) > maxBoundSize {
		return within("key size", len(key), kv.MaxKeySize)
	}
	return nil
}

func (r reach) validSpan(span *kvpb.Span) error {
	start, end := span.GetStart(), span.GetEnd()
	if len(end) > 0 && bytes.Compare(start, end) > 0 {
		return invalid("the span is reversed: start %.64q is after end %.64q", start, end)
	}
	if err := cmp.Or(known(span), r.validStart(start), validBound(end)); err != nil {
		return err
	}
	if len(end) == 0 && reserved.Is(start) {
		return invalid("the span from reserved key %.64q has no end", start)
	}
	return nil
}

// validFilledSpan also refuses a span that no key could lie in.
func (r reach) validFilledSpan(span *kvpb.Span) error {
	if end := span.GetEnd(); len(end) > 0 && bytes.Equal(span.GetStart(), end) {
		return invalid("the span is empty: it starts and ends at %.64q", end)
	}
	return r.validSpan(span)
}

// known refuses fields from a newer protocol. Ignoring one could drop a
// condition, and logging it would let members of different versions disagree.
func known(m proto.Message) error {
	if r := m.ProtoReflect(); r.IsValid() && len(r.GetUnknown()) > 0 {
		return fmt.Errorf("%w: %s has a field that this member does not know", kv.ErrVersion, r.Descriptor().Name())
	}
	return nil
}

func within(what string, n, limit int) error {
	if n > limit {
		return Exceeded(what, limit)
	}
	return nil
}

// Exceeded returns the [kv.ErrLimit] that names one limit. A limit that is a
// whole number of KiB is taken to count bytes.
func Exceeded(what string, limit int) error {
	switch {
	case limit%(1<<20) == 0:
		return fmt.Errorf("%w: %s is over the limit of %d MiB", kv.ErrLimit, what, limit>>20)
	case limit%(1<<10) == 0:
		return fmt.Errorf("%w: %s is over the limit of %d KiB", kv.ErrLimit, what, limit>>10)
	}
	return fmt.Errorf("%w: %s is over the limit of %d", kv.ErrLimit, what, limit)
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", kv.ErrInvalid, fmt.Sprintf(format, args...))
}
