package node

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestStalledReaderLosesOnlyAViewThatHistoryHasLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		machine, err := fsm.Open(hidden.Key{}, t.TempDir(), hclog.NewNullLogger())
		if err != nil {
			t.Fatal(err)
		}
		defer func() {
			if err := machine.Close(); err != nil {
				t.Error(err)
			}
		}()
		n := &Node{machine: machine, ctx: t.Context(), scans: semaphore.NewWeighted(maxScans)}
		apply := func(entry *statepb.Entry) {
			entry.StoreId = "test"
			data, err := fsm.EncodeEntry(entry)
			if err == nil {
				_, err = machine.Apply(machine.Meta().RaftIndex+1, 1, data)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		put := func(key string) {
			op := &kvpb.Op{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: make([]byte, 200<<10)} // a page of its own
			apply(&statepb.Entry{Requests: []*kvpb.Request{{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{op}}}}}})
		}
		apply(&statepb.Entry{Requests: []*kvpb.Request{{Op: &kvpb.Request_Split{Split: &kvpb.Split{Keys: [][]byte{[]byte("m")}}}}}})
		const own, other = 3, 4 // the ranges that the split made
		put("a1")
		put("a2")

		for _, c := range []struct {
			name, written string
			trimmed       uint64
			stall         time.Duration
			want          error
		}{
			{"nothing is trimmed", "a1", 0, 2 * longStall, nil},
			{"another range is trimmed", "z", other, longStall / 2, nil},
			{"another range is trimmed, and the stall is long", "z", other, 2 * longStall, kv.ErrUnavailable},
			{"its span is trimmed, and it reads on", "a1", own, stallLimit / 2, nil},
			{"its span is trimmed", "a1", own, 5 * stallLimit, kv.ErrUnavailable},
		} {
			pages := 0
			err := n.Scan(t.Context(), &kvpb.ScanRequest{Span: &kvpb.Span{End: []byte("m")}, Stale: true}, func(*kvpb.ScanPage) error {
				if pages++; pages > 1 {
					return nil
				}
				time.Sleep(c.stall / 2)
				if put(c.written); c.trimmed != 0 {
					apply(&statepb.Entry{Trims: []*statepb.Trim{{RangeId: c.trimmed, Lsn: machine.Meta().Lsn}}})
				}
				time.Sleep(c.stall / 2)
				return nil
			})
			if !errors.Is(err, c.want) || err == nil && pages != 2 {
				t.Errorf("%s: got %d pages and %v, want %v", c.name, pages, err, c.want)
			}
		}
	})
}
