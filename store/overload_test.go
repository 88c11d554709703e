package store_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
)

func TestAFloodIsRefusedAndRenewalsPassIt(t *testing.T) {
	s := open(t, store.Options{})
	lease := acquire(t, s.Client(), "owned/", time.Minute)

	var (
		flood    sync.WaitGroup
		answered atomic.Int64
		refused  atomic.Pointer[string]
	)
	value, sent := make([]byte, 256<<10), 0
	for ; refused.Load() == nil; sent++ {
		if sent == 10_000 {
			t.Fatal("nothing was refused")
		}
		key := fmt.Sprint("flood/", sent)
		op := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: value}
		flood.Add(1)
		hidden.Of(s).Backend.Call(&kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{op}}}}, func(resp *kvpb.Response) {
			defer flood.Done()
			answered.Add(1)
			if err := backend.DecodeError(resp.GetError()); errors.Is(err, kv.ErrOverloaded) {
				refused.Store(&key)
			} else if err != nil {
				t.Error(err)
			}
		})
	}

	// Answers come in the order of the log, so this counts what the renewal passed.
	passed := make(chan int64, 1)
	renewal := &kvpb.RenewSession{Fence: &kvpb.Fence{RangeId: lease.Fence().RangeID, Term: lease.Fence().Term, Epoch: lease.Fence().Epoch}}
	hidden.Of(s).Backend.Call(&kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: renewal}}, func(resp *kvpb.Response) {
		if resp.GetError() != nil {
			t.Error(resp.GetError())
		}
		passed <- int64(sent) - answered.Load()
	})
	if <-passed == 0 {
		t.Error("the renewal waited behind the whole flood")
	}
	flood.Wait()
	if _, err := s.Client().Get(within(t, patience), []byte(*refused.Load())); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("reading a refused write gave %v", err)
	}
}
