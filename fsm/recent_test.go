package fsm

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestRecentRecordsChangeNoAnswer(t *testing.T) {
	watched, plain := newMember(t), newMember(t)
	both := func(reqs ...*kvpb.Request) {
		watched.must(reqs...)
		plain.must(reqs...)
	}
	write := func(i, size int) {
		value := []byte(numbered(i, size))
		both(txnReq(putOp(fmt.Sprint("z", i%3), value), putOp(fmt.Sprint("a", i%5), value), putOp("b", nil)))
	}
	both(splitReq("m"))
	w := watched.Watch(userKeys())
	for i := range 30 {
		switch write(i, 200<<10); i {
		case 20: // too large to keep
			write(i, kv.MaxValueSize/2+1)
		case 23: // not kept, with nobody to keep it for
			w.Close()
		case 25:
			w = watched.Watch(userKeys())
		case 27:
			both(splitReq("a3"), txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanPB("a", "z1")}))
		}
	}
	w.Close()
	if size := watched.state.recent.size; size < recentSize/2 || size > recentSize || plain.state.recent.size != 0 {
		t.Fatalf("the watched member keeps %d bytes, and the other %d", size, plain.state.recent.size)
	}
	for after := uint64(1); after <= plain.Meta().Lsn; after += 3 {
		q := Question{Spans: []kv.Span{userKeys()}, After: after}
		wantEqual(t, fmt.Sprint("the answer after LSN ", after), watched.follow(q), plain.follow(q))
	}
}

func TestRecentRecordKeepsNoOtherChangeAlive(t *testing.T) {
	changes := []*change{{version: version{key: []byte("a")}}, {version: version{key: []byte("z")}}}
	c, other := newRecent(), weak.Make(changes[1])
	c.add(&recentRecord{rangeID: 1, lsn: 2, changes: changes[:1]})
	runtime.GC()
	if other.Value() != nil || c.next(1, 1) == nil {
		t.Fatal("the record is gone, or holds on to another range's change")
	}
}
