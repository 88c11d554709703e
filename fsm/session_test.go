package fsm

import (
	"math"
	"testing"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func openAsReq(id uint64) *kvpb.Request {
	req := openReq("chosen")
	req.GetOpenSession().Id = id
	return req
}

func TestChosenSessionIDsAreNotGivenTwice(t *testing.T) {
	m := newMember(t)
	m.must(openAsReq(3))
	m.must(openAsReq(4))
	if taken := m.must(openAsReq(3)); len(taken.Sessions) != 0 {
		t.Fatalf("an id was given twice: %v", taken)
	}
	if id := m.must(openReq("counted")).Sessions[0].Id; id != 5 {
		t.Fatalf("the next free id is 5, got %d", id)
	}
}

func TestAnExpiryDoesNotEndALaterSessionOfItsID(t *testing.T) {
	const id = math.MaxUint64 // also the edge of the index of keys
	m := newMember(t)
	open := func() *statepb.Expiry {
		renewal := m.apply(&statepb.Entry{Requests: []*kvpb.Request{openAsReq(id)}}).Renewals[0]
		return &statepb.Expiry{Session: id, Renewals: renewal.Count}
	}
	late := open()
	m.must(endReq(id))
	due := open()
	put := putOp("k", nil)
	put.Session = id
	m.must(txnReq(put))

	m.apply(&statepb.Entry{Expiries: []*statepb.Expiry{late}})
	if m.stored(spaceSessions) != 1 {
		t.Fatal("the expiry of the first session ended the second")
	}
	m.apply(&statepb.Entry{Expiries: []*statepb.Expiry{due}})
	if sessions, keys := m.stored(spaceSessions), m.stored(spaceSessionKeys); sessions != 0 || keys != 0 {
		t.Fatalf("%d sessions and %d keys outlived the expiry", sessions, keys)
	}
}
