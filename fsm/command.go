package fsm

import (
	"fmt"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// answer gives a request its one answer: the remembered one if there is one.
func (b *batch) answer(req *kvpb.Request) *kvpb.Response {
	by, err := b.sender(req)
	if err != nil {
		return backend.Failure(err) // not decided: an earlier attempt may have run
	}
	if req.Idempotency != nil {
		return b.answerOnce(req, by)
	}
	if req.Client == 0 {
		return b.execute(req, by)
	}
	c := b.memory.use(req, b.meta)
	if c == nil {
		return backend.Failure(backend.ErrForgotten)
	}
	if resp := c.recall(req.Sequence, b.reader); resp != nil {
		return resp
	}
	resp := b.execute(req, by)
	b.memory.remember(c, req.Sequence, resp, b)
	return resp
}

func (b *batch) execute(req *kvpb.Request, by *access.Principal) *kvpb.Response {
	resp := new(kvpb.Response)
	// Members validate before they propose. Doing it again here means that no
	// entry, however it got into the log, can take them all down.
	validate := backend.ValidateParts
	if b.entrySize > kv.MaxRequestSize {
		validate = backend.Validate
	}
	err := validate(req)
	if err == nil {
		err = b.permit(req, by)
	}
	if err == nil {
		err = b.dispatch(req, by, resp)
	}
	if err != nil {
		resp = backend.Failure(redact(err, by))
		resp.Error.Decided = true
	}
	resp.Lsn = b.meta.Lsn
	return resp
}

// dispatch runs a valid command. Each makes all its checks before it changes
// anything, and the error is its refusal.
func (b *batch) dispatch(req *kvpb.Request, by *access.Principal, resp *kvpb.Response) error {
	switch op := req.Op.(type) {
	case *kvpb.Request_Txn:
		return b.transact(op.Txn, resp)
	case *kvpb.Request_Register:
		resp.Client = b.memory.register(by.Id, b.meta)
		return nil
	case *kvpb.Request_OpenSession:
		return b.openSession(op.OpenSession, by.Id, resp)
	case *kvpb.Request_RenewSession:
		return b.renewSession(op.RenewSession, resp)
	case *kvpb.Request_EndSession:
		b.closeSession(op.EndSession.GetSession(), resp)
		return nil
	case *kvpb.Request_Acquire:
		return b.acquire(op.Acquire, resp)
	case *kvpb.Request_Transfer:
		return b.transfer(op.Transfer, resp)
	case *kvpb.Request_Release:
		return b.release(op.Release)
	case *kvpb.Request_Revoke:
		b.revoke(op.Revoke)
		return nil
	case *kvpb.Request_Split:
		return b.split(op.Split)
	case *kvpb.Request_Merge:
		return b.merge(op.Merge)
	case *kvpb.Request_Guard:
		return b.guard(op.Guard)
	case *kvpb.Request_Compact:
		return b.compact(op.Compact.GetLsn())
	case *kvpb.Request_CreateToken:
		return b.createToken(op.CreateToken)
	case *kvpb.Request_RevokeToken:
		return b.revokeToken(op.RevokeToken, by)
	}
	return fmt.Errorf("%w: a query is not a command", kv.ErrInvalid)
}

// nextLSN is the LSN that the current command takes if it emits records.
func (b *batch) nextLSN() uint64 { return b.meta.Lsn + 1 }
