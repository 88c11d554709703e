package client_test

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

func TestPutGetDelete(t *testing.T) {
	eachBackend(t, func(e *env) {
		key := []byte("k")
		first, second := e.put("k", "one"), e.put("k", "two")
		for name, c := range map[string]struct {
			opts []client.ReadOption
			want kv.Item
		}{
			"latest":    {nil, kv.Item{Key: key, Value: []byte("two"), CreateLSN: first, ModLSN: second, Version: 2}},
			"past":      {[]client.ReadOption{client.At(first)}, kv.Item{Key: key, Value: []byte("one"), CreateLSN: first, ModLSN: first, Version: 1}},
			"keys only": {[]client.ReadOption{client.Stale(), client.KeysOnly()}, kv.Item{Key: key, CreateLSN: first, ModLSN: second, Version: 2}},
		} {
			got, err := e.c.Get(e.ctx, key, c.opts...)
			if diff := cmp.Diff(c.want, got); err != nil || diff != "" {
				e.Errorf("%s: %v\n%s", name, err, diff)
			}
		}
		wantError(e, errOf(e.c.Get(e.ctx, key, client.At(second+100))), kv.ErrFutureLSN)

		for _, want := range []uint64{1, 0} {
			result, err := e.c.Delete(e.ctx, key)
			if check(e, err); result.Ops[0].Deleted != want {
				e.Errorf("deleted %d keys, want %d", result.Ops[0].Deleted, want)
			}
		}
		wantError(e, errOf(e.c.Get(e.ctx, key)), kv.ErrNotFound)
	})
}

func TestCallersOwnTheirBytes(t *testing.T) {
	eachBackend(t, func(e *env) {
		e.put("register", "first")
		key, value := []byte("k"), []byte("value")
		held := e.hold(isTxn)
		put := async(func() error { return errOf(e.c.Put(e.ctx, key, value)) })
		release := receive(e, held)
		key[0], value[0] = 'x', 'x'
		release()
		check(e, put())

		item, err := e.c.Get(e.ctx, []byte("k"))
		check(e, err)
		clear(item.Key)
		clear(item.Value)
		e.wantValue("k", "value")
	})
}

func TestTxn(t *testing.T) {
	eachBackend(t, func(e *env) {
		a, n := []byte("a"), []byte("n")
		created := e.put("a", "old")
		result, err := e.c.Txn(e.ctx, kv.Txn{
			If: []kv.Compare{kv.ValueIs(a, []byte("old")), kv.Absent(n)},
			Then: []kv.Op{
				kv.Add(n, -5),
				kv.Nested(kv.Txn{If: []kv.Compare{kv.Absent(n)}, Else: []kv.Op{{Kind: kv.OpScan, Limit: 1, KeysOnly: true}}}),
				{Kind: kv.OpDeleteSpan, Span: kv.Prefix("a"), Previous: true},
			},
		})
		check(e, err)
		lsn := created + 1
		want := kv.Result{LSN: lsn, Succeeded: true, Ops: []kv.OpResult{
			{Items: []kv.Item{{Key: n, Value: []byte("-5"), CreateLSN: lsn, ModLSN: lsn, Version: 1}}},
			{Txn: &kv.Result{LSN: lsn, Ops: []kv.OpResult{
				{Items: []kv.Item{{Key: a, CreateLSN: created, ModLSN: created, Version: 1}}, More: true},
			}}},
			{Items: []kv.Item{{Key: a, Value: []byte("old"), CreateLSN: created, ModLSN: created, Version: 1}}, Deleted: 1},
		}}
		if diff := cmp.Diff(want, result); diff != "" {
			e.Error(diff)
		}

		past, err := e.c.Read(e.ctx, kv.Txn{If: []kv.Compare{kv.Exists(a)}}, client.At(created))
		if check(e, err); !past.Succeeded || past.LSN != created {
			e.Errorf("a read at LSN %d gave %+v", created, past)
		}
	})
}

func TestReadersWriteNothingAndWritersRegisterOnce(t *testing.T) {
	eachBackend(t, func(e *env) {
		check(e, e.c.Ready(e.ctx))
		check(e, errOf(e.c.Txn(e.ctx, kv.Txn{Then: []kv.Op{kv.Get([]byte("k"))}})))
		if n := e.commands.Load(); n != 0 {
			e.Fatalf("reading took %d commands", n)
		}
		const callers = 200
		var adding sync.WaitGroup
		for range callers {
			adding.Go(func() {
				if _, err := e.c.Txn(e.ctx, kv.Txn{Then: []kv.Op{kv.Add([]byte("n"), 1)}}); err != nil {
					e.Error(err)
				}
			})
		}
		adding.Wait()
		e.wantValue("n", fmt.Sprint(callers))
		if n := e.commands.Load(); n != callers+1 {
			e.Fatalf("%d writes took %d commands", callers, n)
		}
	})
}

func TestScanOptions(t *testing.T) {
	eachBackend(t, func(e *env) {
		e.put("a", "0")
		past := e.put("p/1", "1")
		e.put("p/2", "2")
		e.put("q", "3")
		for name, c := range map[string]struct {
			span kv.Span
			opts []client.ReadOption
			want []string
		}{
			"all":       {kv.Span{}, nil, []string{"a=0", "p/1=1", "p/2=2", "q=3"}},
			"prefix":    {kv.Prefix("p/"), []client.ReadOption{client.Stale()}, []string{"p/1=1", "p/2=2"}},
			"nothing":   {kv.Prefix("z"), nil, nil},
			"past":      {kv.Prefix("p/"), []client.ReadOption{client.At(past)}, []string{"p/1=1"}},
			"keys only": {kv.Span{}, []client.ReadOption{client.KeysOnly(), client.Limit(2)}, []string{"a=", "p/1="}},
		} {
			if got, err := scanned(e.ctx, e.c, c.span, c.opts...); err != nil || !slices.Equal(got, c.want) {
				e.Errorf("%s: got %q and %v, want %q", name, got, err, c.want)
			}
		}
		wantError(e, errOf(scanned(e.ctx, e.c, kv.Span{}, client.At(past+100))), kv.ErrFutureLSN)

		scan := e.c.Scan(e.ctx, kv.Span{})
		for range 2 {
			for item, err := range scan {
				if err != nil || string(item.Key) != "a" {
					e.Errorf("a scan began with %q and %v", item.Key, err)
				}
				break
			}
		}
	})
}

func TestLargestKeyAndValue(t *testing.T) {
	eachBackend(t, func(e *env) {
		key, value := bytes.Repeat([]byte("k"), kv.MaxKeySize), bytes.Repeat([]byte("v"), kv.MaxValueSize)
		check(e, errOf(e.c.Put(e.ctx, key, value)))
		got, err := scanned(e.ctx, e.c, kv.Only(key))
		if check(e, err); !slices.Equal(got, []string{string(key) + "=" + string(value)}) {
			e.Error("the scan did not return what was put")
		}
		err = errOf(e.c.Txn(e.ctx, kv.Txn{Then: []kv.Op{kv.Put([]byte("x"), []byte("x")), kv.Get(key), kv.Get(key)}}))
		wantError(e, err, kv.ErrLimit)
		e.wantValue("x", "")
	})
}

func TestRangesAndStatus(t *testing.T) {
	eachBackend(t, func(e *env) {
		wantStarts := func(want ...string) {
			e.Helper()
			ranges, err := e.c.Ranges(e.ctx, kv.Span{})
			check(e, err)
			var got []string
			for _, r := range ranges {
				got = append(got, string(r.Span.Start))
			}
			if !slices.Equal(got, want) {
				e.Fatalf("ranges start at %q, want %q", got, want)
			}
		}
		check(e, e.c.Split(e.ctx, []byte("m"), []byte("d")))
		wantStarts("", "d", "m")
		check(e, e.c.Merge(e.ctx, []byte("d")))
		wantStarts("", "m")
		wantError(e, e.c.Merge(e.ctx, []byte("d")), kv.ErrInvalid)

		check(e, e.c.Guard(e.ctx, kv.Prefix("g")))
		wantError(e, errOf(e.c.Put(e.ctx, []byte("g1"), nil)), kv.ErrLeased)
		check(e, e.c.Unguard(e.ctx, kv.Prefix("g")))
		lsn := e.put("g1", "open")

		status, err := e.c.Status(e.ctx)
		check(e, err)
		if status.LSN != lsn || status.Leader != "solo" || len(status.Members) != 1 || status.Members[0].Role != kv.RoleLeader {
			e.Errorf("at LSN %d the status is %+v", lsn, status)
		}
	})
}

func TestLongListsComeWhole(t *testing.T) {
	eachBackend(t, func(e *env) {
		const cuts = 400 // with bounds this long, more than a response holds
		var keys [][]byte
		for i := range cuts {
			keys = append(keys, fmt.Appendf(nil, "%0*d", kv.MaxKeySize, i))
		}
		for some := range slices.Chunk(keys, 100) {
			check(e, e.c.Split(e.ctx, some...))
		}
		ranges, err := e.c.Ranges(e.ctx, kv.Span{})
		if check(e, err); len(ranges) != cuts+1 {
			e.Fatalf("got %d ranges, want %d", len(ranges), cuts+1)
		}
	})
}
