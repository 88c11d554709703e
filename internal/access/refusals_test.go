package access_test

import (
	"errors"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestOnlyAdminsSeeRefusalsAndNeedNoQuorum(t *testing.T) {
	s := newSecured(t, 2)
	c := s.dial(0, s.secret.Token())
	check(t, c.Split(s.ctx, []byte("a/"), []byte("a0")))
	ranges, err := c.Ranges(s.ctx, kv.Span{})
	check(t, err)
	for _, fence := range []kv.Fence{ranges[0].Fence(), ranges[1].Fence(), {RangeID: 99, Term: 1, Epoch: 1}} {
		if _, err := c.Txn(s.ctx, kv.Txn{Fences: []kv.Fence{fence}, Then: []kv.Op{kv.Put([]byte("k"), nil)}}); !errors.Is(err, kv.ErrFenced) {
			t.Fatalf("fence %v gave %v", fence, err)
		}
	}
	viewers := []struct {
		token kv.Token
		sees  int
	}{
		{s.token("admin", kv.RightAdmin, ""), 3},
		{s.token("confined", kv.RightAdmin, "a/"), 1},
		{s.token("writer", kv.RightWrite, ""), 0},
	}
	check(t, s.Store(0).Ready(s.ctx))
	s.Stop(1)
	for i, viewer := range viewers {
		w := s.wire(viewer.token)
		status, err := w.Status(w.ctx, &kvpb.StatusRequest{Refusals: true, Local: i > 0})
		if check(t, err); len(status.Refusals) != viewer.sees {
			t.Errorf("viewer %d sees %v, want %d refusals", i, status.Refusals, viewer.sees)
		}
	}
}
