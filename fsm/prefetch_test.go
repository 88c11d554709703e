package fsm

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// A member with a cold cache that gets the commands in one entry must end up like
// one that gets them singly, and so prefetches nothing.
func TestPrefetchingChangesNoResult(t *testing.T) {
	const keys = 4 * prefetchers * prefetchShare
	key := func(i int) string { return fmt.Sprint("k", i*7%keys) }
	load := repeat(keys/2, func(i int) *kvpb.Request { return txnReq(putOp(key(i), []byte("old"))) })
	commands := repeat(3*keys, func(i int) *kvpb.Request {
		switch i % 5 {
		case 0:
			return txnReq(&kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: []byte(key(i))})
		case 1:
			return txnReq(getOp(key(i-1)), getOp(key(i-2)), putOp(key(i), []byte("read")))
		}
		return txnReq(putOp(key(i), fmt.Append(nil, i)))
	})

	together, singly := newMember(t), newMember(t)
	for _, m := range []*member{together, singly} {
		m.must(load...)
		m.restart()
	}
	answers := together.apply(&statepb.Entry{Requests: commands}).Responses
	for i, command := range commands {
		if want := singly.must(command); !proto.Equal(answers[i], want) {
			t.Fatalf("command %d was answered %v, want %v", i, answers[i], want)
		}
	}
	all := readReq(0, &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: spanPB("k", "l")})
	if got, want := together.do(all), singly.do(all); !proto.Equal(got, want) || len(want.Txn.Ops[0].Items) == 0 {
		t.Fatalf("the keys are %v, want %v", got, want)
	}
}
