package client_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

func TestBadInputIsNamedAndNeverSent(t *testing.T) {
	eachBackend(t, func(e *env) {
		c, ctx, k := e.c, e.ctx, []byte("k")
		txn := func(ops ...kv.Op) error { return errOf(c.Txn(ctx, kv.Txn{Then: ops})) }
		compare := func(cond kv.Compare) error { return errOf(c.Txn(ctx, kv.Txn{If: []kv.Compare{cond}})) }
		reversed := kv.Span{Start: []byte("b"), End: []byte("a")}
		large := kv.Put(k, make([]byte, kv.MaxValueSize))
		cycle := &kv.Txn{}
		cycle.Then = []kv.Op{{Kind: kv.OpTxn, Txn: cycle}}
		deep, wide := kv.Put(k, nil), kv.Put(k, nil)
		for range kv.MaxNesting {
			deep = kv.Nested(kv.Txn{Then: []kv.Op{deep}})
		}
		for range kv.MaxNesting - 1 {
			wide = kv.Nested(kv.Txn{Then: slices.Repeat([]kv.Op{wide}, 100)})
		}

		for i, bad := range []struct {
			err, want error
			names     string
		}{
			{errOf(c.Put(ctx, nil, nil)), kv.ErrInvalid, "empty"},
			{errOf(c.Get(ctx, []byte(kv.Reserved))), kv.ErrInvalid, "reserved"},
			{errOf(c.Delete(ctx, make([]byte, kv.MaxKeySize+1))), kv.ErrLimit, "key size"},
			{errOf(c.Put(ctx, k, make([]byte, kv.MaxValueSize+1))), kv.ErrLimit, "value size"},
			{txn(large, large), kv.ErrLimit, "request size"},
			{txn(slices.Repeat([]kv.Op{large}, kv.MaxOps)...), kv.ErrLimit, "request size"},
			{txn(slices.Repeat([]kv.Op{kv.Get(k)}, kv.MaxOps+1)...), kv.ErrLimit, "number of operations"},
			{txn(wide), kv.ErrLimit, "number of operations"},
			{txn(deep), kv.ErrLimit, "nesting"},
			{errOf(c.Txn(ctx, *cycle)), kv.ErrLimit, "nesting"},
			{txn(kv.Op{}), kv.ErrInvalid, "kind"},
			{txn(kv.Op{Kind: kv.OpTxn}), kv.ErrInvalid, "transaction"},
			{txn(kv.Nested(kv.Txn{Fences: []kv.Fence{{}}})), kv.ErrInvalid, "outermost"},
			{txn(kv.DeleteSpan(reversed)), kv.ErrInvalid, "reversed"},
			{txn(kv.Op{Kind: kv.OpDeleteSpan, Key: k}), kv.ErrInvalid, "Key"},
			{txn(kv.Op{Kind: kv.OpDeleteSpan, Limit: 1}), kv.ErrInvalid, "Limit"},
			{txn(kv.Op{Kind: kv.OpDelete, Key: k, Span: kv.Prefix("k")}), kv.ErrInvalid, "Span"},
			{txn(kv.Op{Kind: kv.OpDelete, Key: k, Value: k}), kv.ErrInvalid, "Value"},
			{txn(kv.Op{Kind: kv.OpPut, Key: k, Delta: 1}), kv.ErrInvalid, "Delta"},
			{txn(kv.Op{Kind: kv.OpPut, Key: k, Txn: &kv.Txn{}}), kv.ErrInvalid, "Txn"},
			{txn(kv.Op{Kind: kv.OpAdd, Key: k, Session: 1}), kv.ErrInvalid, "Session"},
			{txn(kv.Op{Kind: kv.OpGet, Key: k, Previous: true}), kv.ErrInvalid, "Previous"},
			{compare(kv.Compare{Key: k}), kv.ErrInvalid, "field"},
			{compare(kv.Compare{Key: k, Field: kv.FieldVersion, Relation: kv.Equal, Value: k}), kv.ErrInvalid, "Number"},
			{errOf(c.Read(ctx, kv.Txn{Else: []kv.Op{kv.Delete(k)}})), kv.ErrInvalid, "a read cannot"},
			{errOf(c.Read(ctx, kv.Txn{}, client.Limit(1))), kv.ErrInvalid, "Limit"},
			{errOf(scanned(ctx, c, reversed)), kv.ErrInvalid, "reversed"},
			{errOf(scanned(ctx, c, kv.Span{}, client.Limit(-1))), kv.ErrInvalid, "negative"},
			{errOf(c.Ranges(ctx, reversed)), kv.ErrInvalid, "reversed"},
			{c.Split(ctx, nil), kv.ErrInvalid, "empty"},
			{c.Merge(ctx, []byte(kv.Reserved)), kv.ErrInvalid, "reserved"},
			{c.Guard(ctx, kv.Span{Start: k, End: k}), kv.ErrInvalid, "empty"},
			{c.Revoke(ctx, reversed), kv.ErrInvalid, "reversed"},
			{errOf(c.NewSession(ctx, "s", time.Millisecond)), kv.ErrLimit, "TTL"},
			{errOf(c.NewSession(ctx, "s", kv.MaxSessionTTL+time.Second)), kv.ErrLimit, "TTL"},
			{errOf(c.NewSession(ctx, "\xff", longTTL)), kv.ErrInvalid, "UTF-8"},
			{errOf(c.NewSession(ctx, strings.Repeat("s", kv.MaxNameSize+1), longTTL)), kv.ErrLimit, "name size"},
			{errOf(c.NewSession(ctx, "s", longTTL, client.Metadata(make([]byte, kv.MaxMetadataSize+1)))), kv.ErrLimit, "metadata"},
			{errOf(client.Dial(client.Options{})), kv.ErrInvalid, "no endpoints"},
			{errOf(client.Dial(client.Options{Endpoints: []string{"127.0.0.1"}})), kv.ErrInvalid, "HOST:PORT"},
		} {
			if !errors.Is(bad.err, bad.want) || !strings.Contains(bad.err.Error(), bad.names) {
				e.Errorf("case %d: got %v, want %q naming %q", i, bad.err, bad.want, bad.names)
			}
		}
		if n := e.commands.Load(); n != 0 {
			e.Errorf("%d commands were sent", n)
		}
		check(e, txn(deep.Txn.Then...)) // exactly at the limit
	})
}

func TestRefusalsByTheStoreChangeNothing(t *testing.T) {
	eachBackend(t, func(e *env) {
		var fill []kv.Op
		for i := range 2500 {
			fill = append(fill, kv.Put(fmt.Appendf(nil, "many/%d", i), nil))
		}
		check(e, errOf(e.c.Txn(e.ctx, kv.Txn{Then: fill})))
		for some := range slices.Chunk(fill[:2100], 420) {
			for i := range some {
				some[i].Key = fmt.Appendf(nil, "long/%-*s", kv.MaxKeySize-5, some[i].Key)
			}
			check(e, errOf(e.c.Txn(e.ctx, kv.Txn{Then: some})))
		}
		lsn := e.put("text", "not a number")

		mark := kv.Put([]byte("mark"), []byte("written"))
		many := kv.Prefix("many/")
		everyKey := kv.Compare{Span: &many, Field: kv.FieldVersion, Relation: kv.Greater}
		for name, c := range map[string]struct {
			txn  kv.Txn
			want error
		}{
			"add to text":   {kv.Txn{Then: []kv.Op{mark, kv.Add([]byte("text"), 1)}}, kv.ErrInvalid},
			"made-up fence": {kv.Txn{Fences: []kv.Fence{{RangeID: 99, Term: 1, Epoch: 1}}, Then: []kv.Op{mark}}, kv.ErrFenced},
			"no session":    {kv.Txn{Then: []kv.Op{mark, {Kind: kv.OpPut, Key: []byte("k"), Session: 99}}}, kv.ErrSessionEnded},
			"keys visited":  {kv.Txn{If: slices.Repeat([]kv.Compare{everyKey}, 41), Then: []kv.Op{mark}}, kv.ErrLimit},
			"records size":  {kv.Txn{Then: []kv.Op{mark, kv.DeleteSpan(kv.Prefix("long/"))}}, kv.ErrLimit},
		} {
			if _, err := e.c.Txn(e.ctx, c.txn); !errors.Is(err, c.want) {
				e.Errorf("%s: got %v, want %v", name, err, c.want)
			}
		}
		e.wantValue("mark", "")
		if next := e.put("k", "v"); next != lsn+1 {
			e.Errorf("refusals moved the LSN from %d to %d", lsn, next-1)
		}
	})
}
