package fsm

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// A scan does not use the cache, and so says what a get of the same view must find.
func TestViewsOfEveryAgeShareTheHotCache(t *testing.T) {
	m, other := newMember(t), newMember(t)
	random := rand.New(rand.NewPCG(1, 2))
	anyKey := func() string { return fmt.Sprint("k", random.IntN(4)) }
	views := repeat(6, func(int) *View { return m.View() })
	defer func() {
		for _, v := range views {
			v.Close()
		}
	}()
	for step := range 300 {
		op := putOp(anyKey(), fmt.Append(nil, step))
		switch random.IntN(8) {
		case 0:
			op = &kvpb.Op{Kind: kvpb.Op_KIND_DELETE, Key: op.Key}
		case 1:
			op = &kvpb.Op{Kind: kvpb.Op_KIND_DELETE_SPAN, Span: spanPB("k1", "k3")}
		}
		other.must(txnReq(op))
		if step%50 == 49 {
			check(t, m.install(other.transferTo(m.cursor())))
			for i, v := range views { // only views of the new state see its keys
				v.Close()
				views[i] = m.View()
			}
		} else {
			m.must(txnReq(op))
		}
		oldest := step % len(views)
		views[oldest].Close()
		views[oldest] = m.View()

		for range 10 {
			v, key := views[random.IntN(len(views))], anyKey()
			resp := v.Query(readReq(0, getOp(key), &kvpb.Op{Kind: kvpb.Op_KIND_SCAN, Span: spanPB(key, key+"\x00")}))
			if ops := resp.GetTxn().GetOps(); len(ops) != 2 || !proto.Equal(ops[0], ops[1]) {
				t.Fatalf("step %d: a get and a scan of %s disagree: %v", step, key, resp)
			}
		}
	}
}

func TestHotCacheAnswersWithoutTheDiskAndIsBounded(t *testing.T) {
	c, value := newHotCache(), make([]byte, maxHotSize/2)
	c.add("k", &hotEntry{value: []byte("v"), seen: 5})
	c.noteWrite([]byte("k"), 5)
	if got := c.get(nil, []byte("k"), 9); string(got.value) != "v" {
		t.Fatalf("got %q", got.value)
	}
	const fit = hotCacheSize / (maxHotSize / 2)
	for i := range 4 * fit {
		c.add(fmt.Sprint(i/2), &hotEntry{value: value})
	}
	if n := len(c.entries); n > fit || n < fit*3/4 {
		t.Fatalf("the cache has %d entries, and room for about %d", n, fit)
	}
}
