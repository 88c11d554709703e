package access_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func putRequest(key string, session kv.SessionID) *kvpb.Request {
	put := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: []byte("v"), Session: uint64(session)}
	nested := &kvpb.Op{Kind: kvpb.Op_KIND_TXN, Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{put}}}
	return &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{nested}}}}
}

func TestASessionBelongsToItsToken(t *testing.T) {
	s := newSecured(t, 1)
	ownerToken, otherToken := s.token("owner", kv.RightWrite, "a/"), s.token("other", kv.RightAdmin, "")
	owner, other, otherWire := s.dial(0, ownerToken), s.dial(0, otherToken), s.wire(otherToken)
	session, err := owner.NewSession(s.ctx, "mine", time.Minute)
	check(t, err)
	lease, err := session.Acquire(s.ctx, kv.Prefix("a/1/"))
	check(t, err)
	otherSession, err := other.NewSession(s.ctx, "theirs", time.Minute)
	check(t, err)
	s.Restart(0)
	s.WaitReady()
	check(t, other.Ready(s.ctx))

	id, fence := uint64(session.ID()), convert.FencePB(lease.Fence())
	for _, req := range []*kvpb.Request{
		{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Session: id}}},
		{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Fence: fence}}},
		{Op: &kvpb.Request_EndSession{EndSession: &kvpb.EndSession{Session: id}}},
		{Op: &kvpb.Request_Acquire{Acquire: &kvpb.Acquire{Session: id, Span: convert.SpanPB(kv.Prefix("a/2/"))}}},
		{Op: &kvpb.Request_Release{Release: &kvpb.Release{Fence: fence}}},
		{Op: &kvpb.Request_Transfer{Transfer: &kvpb.Transfer{Fence: fence, Session: uint64(otherSession.ID())}}},
		putRequest("a/k", session.ID()),
	} {
		// The member sets the principal, whichever the caller names.
		for principal := range uint64(3) {
			req.Principal = principal
			denied(t, fmt.Sprint(req), second(otherWire.call(req)))
		}
	}
	if list, err := other.Sessions(s.ctx); err != nil || len(list) != 1 || list[0].Name != "theirs" {
		t.Errorf("the other token lists %v, %v", list, err)
	}
	if list, err := s.Store(0).Client().Sessions(s.ctx); err != nil || len(list) != 2 {
		t.Errorf("the host lists %v, %v", list, err)
	}

	check(t, second(lease.Put(s.ctx, []byte("a/1/k"), nil)))
	check(t, second(s.wire(ownerToken).call(putRequest("a/k", session.ID()))))
	check(t, owner.Renew(s.ctx, lease.Fence()))
	denied(t, "a transfer to another token's session", second(s.wire(ownerToken).call(&kvpb.Request{
		Op: &kvpb.Request_Transfer{Transfer: &kvpb.Transfer{Fence: fence, Session: uint64(otherSession.ID())}},
	})))

	check(t, s.Client().RevokeToken(s.ctx, "owner"))
	namesake := s.dial(0, s.token("owner", kv.RightWrite, "a/"))
	denied(t, "ending the session of an earlier token of the same name", namesake.EndSession(s.ctx, session.ID()))
}

func TestRememberedAnswersBelongToTheirToken(t *testing.T) {
	s := newSecured(t, 1)
	owner, other := s.wire(s.token("owner", kv.RightWrite, "a/")), s.wire(s.token("other", kv.RightWrite, "b/"))
	registered, err := owner.call(&kvpb.Request{Op: &kvpb.Request_Register{Register: &kvpb.Register{}}})
	check(t, err)
	req := putRequest("a/k", 0)
	req.Client, req.Sequence = registered.Client, 1
	first, err := owner.call(req)
	check(t, err)

	for _, sequence := range []uint64{1, 9} {
		replay := putRequest("b/k", 0)
		replay.Client, replay.Sequence, replay.Floor = registered.Client, sequence, sequence
		denied(t, "another token's request id", second(other.call(replay)))
	}
	if again, err := owner.call(req); err != nil || !proto.Equal(again, first) {
		t.Errorf("the owner's retry gave %v, %v, want %v", again, err, first)
	}
}

func TestARangeThatReachesBeyondThePrefixKeepsItsSecrets(t *testing.T) {
	s := newSecured(t, 1)
	root := s.Client()
	first, err := root.Put(s.ctx, []byte("a/k"), []byte("v"))
	check(t, err)
	check(t, second(root.Put(s.ctx, []byte("b/private"), []byte("private"))))
	session, err := root.NewSession(s.ctx, "private-holder", time.Minute)
	check(t, err)
	wide, err := session.Acquire(s.ctx, kv.Span{Start: []byte("a/m"), End: []byte("c/private")})
	check(t, err)
	far, err := session.Acquire(s.ctx, kv.Prefix("d/private"))
	check(t, err)
	neighbour, err := root.NewSession(s.ctx, "neighbour", time.Minute)
	check(t, err)
	check(t, second(neighbour.Acquire(s.ctx, kv.Prefix("a/b/"))))

	token := s.token("a", kv.RightAdmin, "a/")
	c, w := s.dial(0, token), s.wire(token)
	seen := map[string]string{}
	ranges, err := w.call(&kvpb.Request{Op: &kvpb.Request_ListRanges{ListRanges: &kvpb.ListRanges{}}})
	check(t, err)
	seen["the list"] = fmt.Sprint(ranges)
	if last := ranges.Ranges[len(ranges.Ranges)-1]; string(last.Span.End) != "a0" || last.Holder == 0 || last.Keys+last.HistoryBytes != 0 {
		t.Errorf("the last range is listed as %v", last)
	}
	_, wideErr := c.Put(s.ctx, []byte("a/z"), nil)
	_, nearErr := c.Put(s.ctx, []byte("a/b/1"), nil)
	if seen["the refusals"] = fmt.Sprint(wideErr, nearErr); !errors.Is(wideErr, kv.ErrLeased) {
		t.Errorf("a write under a wide lease gave %v", wideErr)
	}

	// A position past the end of a foreign range would make the member name that end.
	probe := &kvpb.RangeStreamPosition{RangeId: far.Fence().RangeID, AppliedLsn: ranges.Lsn}
	for name, cursor := range map[string]*kvpb.Cursor{
		"an image": {}, "a tail": {Lsn: first.LSN}, "a probe": {Lsn: ranges.Lsn, Positions: []*kvpb.RangeStreamPosition{probe}},
	} {
		stream, err := w.Follow(w.ctx)
		check(t, err)
		follow := &kvpb.FollowRequest{Span: convert.SpanPB(kv.Prefix("a/")), Cursor: cursor}
		check(t, stream.Send(&kvpb.FollowControl{Control: &kvpb.FollowControl_Request{Request: follow}}))
		for !strings.Contains(seen[name], "mark:") {
			batch, err := stream.Recv()
			check(t, err)
			seen[name] += fmt.Sprint(batch)
		}
	}
	for name, text := range seen {
		if strings.Contains(text, "private") || name != "a probe" && !strings.Contains(text, "neighbour") {
			t.Errorf("%s should show the holder within the prefix, and nothing beyond it: %s", name, text)
		}
	}
	if followers, err := c.Followers(s.ctx); err != nil || len(followers) != 3 {
		t.Errorf("the token sees the followers %v, %v", followers, err)
	}
	if followers, err := s.dial(0, s.token("b", kv.RightAdmin, "b/")).Followers(s.ctx); err != nil || len(followers) != 0 {
		t.Errorf("another prefix's token sees the followers %v, %v", followers, err)
	}

	denied(t, "revoking a wide lease", c.Revoke(s.ctx, kv.Prefix("a/")))
	check(t, c.Revoke(s.ctx, kv.Prefix("a/b/")))
	for _, fence := range []kv.Fence{wide.Fence(), far.Fence(), {RangeID: far.Fence().RangeID}} {
		denied(t, "a read under a foreign fence", second(c.Txn(s.ctx, kv.Txn{Fences: []kv.Fence{fence}})))
		write := putRequest("a/z", 0)
		write.GetTxn().Fences = []*kvpb.Fence{convert.FencePB(fence)}
		denied(t, "a write under a foreign fence", second(w.call(write)))
	}
}
