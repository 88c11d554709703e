package node

import (
	"errors"
	"testing"

	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestRenewalsPassAFullQueue(t *testing.T) {
	q := commandQueue{filled: wake.New()}
	put := &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{
		ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_PUT, Key: []byte("k"), Value: make([]byte, maxEntrySize/2)}},
	}}}
	var err error
	for queued := 0; err == nil && queued <= maxQueuedCommands; queued++ {
		err = q.add(call{req: put})
	}
	if !errors.Is(err, kv.ErrOverloaded) || q.size > maxQueuedSize+maxEntrySize {
		t.Fatalf("with %d bytes queued, a command got %v", q.size, err)
	}

	renewal := &kvpb.Request{Op: &kvpb.Request_RenewSession{RenewSession: &kvpb.RenewSession{Session: 1}}}
	if err := q.add(call{req: renewal}); err != nil {
		t.Fatal(err)
	}
	if calls := q.take(); len(calls) != 3 || calls[0].req != renewal {
		t.Fatalf("the next entry has %d commands, want the renewal and then two puts", len(calls))
	}
}

func TestAnEntryBoundsWhatItsCommandsCanReturn(t *testing.T) {
	q := commandQueue{filled: wake.New()}
	scan := &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_SCAN, Span: new(kvpb.Span)}}}}}
	for range 1000 {
		if err := q.add(call{req: scan}); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := len(q.take()), maxEntryResults/kv.MaxResultSize; got != want {
		t.Fatalf("an entry took %d scans, want %d", got, want)
	}
}

func TestAnEntryBoundsWhatItsCommandsCanCopy(t *testing.T) {
	q := commandQueue{filled: wake.New()}
	keep := &kvpb.Request{Op: &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_PUT, Key: []byte("k"), KeepValue: true}}}}}
	for range 1000 {
		if err := q.add(call{req: keep}); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := len(q.take()), maxEntryResults/kv.MaxValueSize; got != want {
		t.Fatalf("an entry took %d puts that keep their value, want %d", got, want)
	}
}
