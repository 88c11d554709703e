package span_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/span"
)

// openOutput returns an output from a/ to copy/, at replica version 1.
func openOutput(t *testing.T, c *client.Client, env pipeline.Env) *span.Output {
	t.Helper()
	out := newOutput(t, c, span.OutputOptions{From: "a/", To: "copy/"})
	start(t, out, env)
	must(t, out.Recover(t.Context(), 1, nil))
	return out
}

func write(t *testing.T, out *span.Output, items ...pipeline.Item) error {
	t.Helper()
	batch := pipeline.Batch{Items: items}
	_, err := out.PrepareBatch(t.Context(), batch)
	if err == nil {
		_, err = out.WriteBatch(t.Context(), batch)
	}
	return err
}

func whole(position uint64, pairs ...string) pipeline.Item {
	item := pipeline.Item{Input: "in", Position: position}
	for pair := range slices.Chunk(pairs, 2) {
		item.Changes = append(item.Changes, pipeline.Change{Key: []byte(pair[0]), Value: []byte(pair[1])})
	}
	return item
}

func partial(position uint64, pairs ...string) pipeline.Item {
	item := whole(position, pairs...)
	item.Partial = true
	return item
}

func reset(position uint64, prefix string) pipeline.Item {
	item := partial(position)
	item.Reset = []kv.Span{kv.Prefix(prefix).Clip()}
	return item
}

// many returns n pairs, in falling order of keys.
func many(prefix string, n int, value string) (pairs []string) {
	for i := n - 1; i >= 0; i-- {
		pairs = append(pairs, fmt.Sprintf("%s%06d", prefix, i), value)
	}
	return pairs
}

func TestTransactionStaysWholeWhereItFits(t *testing.T) {
	t.Parallel()
	c, large := newStore(t), strings.Repeat("x", 1<<20)
	must(t, write(t, openOutput(t, c, newEnv()),
		whole(1, many("a/1/", 10, "x")...), whole(2, many("a/2/", kv.MaxOps-2, "x")...),
		whole(3, many("a/3/", 3, large)...), whole(4, many("a/4/", 3, large)...)))
	for i := 1; i <= 4; i++ {
		items := scan(t, c, fmt.Sprintf("copy/%d/", i))
		if first, last := items[0], items[len(items)-1]; first.ModLSN != last.ModLSN {
			t.Errorf("transaction %d was written at LSNs %d and %d", i, first.ModLSN, last.ModLSN)
		}
	}
}

func TestLargeTransactionResumesWhereItWasCut(t *testing.T) {
	t.Parallel()
	for name, pairs := range map[string][]string{
		"many keys":    many("a/", kv.MaxOps+5, "x"),
		"large values": many("a/", 3, strings.Repeat("x", kv.MaxValueSize)),
	} {
		t.Run(name, func(t *testing.T) {
			c := newStore(t)
			out, item := openOutput(t, c, newEnv()), whole(7, append(pairs, "a/z", "first", "a/z", "last")...)
			must(t, c.Guard(t.Context(), kv.Prefix("copy/z")))
			if err := write(t, out, item); !errors.Is(err, kv.ErrLeased) || pipeline.IsPermanent(err) || len(scan(t, c, "copy/")) == 0 {
				t.Fatalf("the write was not cut: %v", err)
			}
			must(t, c.Unguard(t.Context(), kv.Prefix("copy/z")))
			must(t, out.Recover(t.Context(), 2, nil))
			must(t, write(t, out, item))

			wantKeys(t, c, "copy/z", "copy/z=last@1")
			items := scan(t, c, "copy/0")
			if twice := slices.IndexFunc(items, func(item kv.Item) bool { return item.Version != 1 }); twice >= 0 || len(items) != len(pairs)/2 {
				t.Fatalf("%d keys, of which number %d was written twice", len(items), twice)
			}
		})
	}
}

func TestBrokenRunHasEachEffectOnce(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	out := openOutput(t, c, newEnv())
	must(t, write(t, out, whole(1, "a/r/changed", "0", "a/r/gone", "0", "a/r/same", "0", "a/r/z", "0", "a/t/1", "1")))
	image, large := []string{"a/r/changed", "1", "a/r/new", "1", "a/r/same", "0"}, strings.Repeat("x", kv.MaxValueSize)
	// The last of these does not fit, and so the rest is committed.
	tail := []pipeline.Item{partial(1, "a/t/1", "1"), partial(3, "a/t/3", "3"), partial(4, "a/t/4", "4", "a/x", large), partial(5, "a/t/5", "5", "a/y", large)}
	must(t, write(t, out, append([]pipeline.Item{reset(9, "a/r/"), partial(9, image...)}, tail...)...))
	wantKeys(t, c, "copy/t/", "copy/t/1=1@1 copy/t/3=3@1 copy/t/4=4@1")

	must(t, out.Recover(t.Context(), 2, nil))
	must(t, write(t, out, slices.Concat([]pipeline.Item{reset(12, "a/r/"), partial(12, image...)}, tail, []pipeline.Item{whole(12)})...))
	wantKeys(t, c, "copy/r/", "copy/r/changed=1@2 copy/r/new=1@1 copy/r/same=0@1")
	wantKeys(t, c, "copy/t/", "copy/t/1=1@1 copy/t/3=3@1 copy/t/4=4@1 copy/t/5=5@1")
}

func TestResetTakesKeysInAnyOrderAndKeepsToTheTarget(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	put(t, c, "copy", "mine", "copy0", "mine")
	out := openOutput(t, c, newEnv())
	must(t, write(t, out, whole(1, "a/1", "old", "a/2", "old", "a/3", "old", "a/\xff\xff", "old")))
	must(t, write(t, out, reset(5, ""), partial(5, "a/3", "new", "a/1", "new", "a/3", "old"), whole(5)))
	wantKeys(t, c, "", "copy=mine@1 copy/1=new@1 copy/3=old@2 copy0=mine@1") // copy/1 was passed, and so made anew
}

func TestFirstImageSparesKeysOfOthers(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	put(t, c, "a/1", "new")
	put(t, c, "copy/precious", "mine")
	for range 2 { // running it again is no consent
		wantRefusal(t, copyOnce(t, c, c, newSpy(t, c, "copy/")), kv.ErrInvalid, `"copy/precious"`)
		wantKeys(t, c, "copy/", "copy/precious=mine@1")
	}
	_, err := c.Delete(t.Context(), []byte("copy/precious"))
	must(t, err)
	must(t, copyOnce(t, c, c, newSpy(t, c, "copy/")))
	wantKeys(t, c, "copy/", "copy/1=new@1")
}

func TestFirstImageGoesOnAfterItWasCut(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	out := openOutput(t, c, newEnv())
	must(t, write(t, out, reset(5, "a/"), partial(5, many("a/", 3, strings.Repeat("x", kv.MaxValueSize))...)))
	if len(scan(t, c, "copy/")) == 0 {
		t.Fatal("the image was not cut")
	}
	must(t, out.Recover(t.Context(), 2, nil))
	must(t, write(t, out, reset(6, "a/"), partial(6, "a/z", "x"), whole(6)))
	wantKeys(t, c, "copy/", "copy/z=x@1")
}

func TestResetOfMoreKeysThanOneTransactionMayVisit(t *testing.T) {
	if testing.Short() {
		t.Skip("writes and deletes 100,000 keys")
	}
	t.Parallel()
	c := newStore(t)
	out := openOutput(t, c, newEnv())
	must(t, write(t, out, whole(1, many("a/", kv.MaxKeysVisited+10, "x")...)))
	must(t, write(t, out, reset(2, "a/"), partial(2, "a/000003", "x"), whole(2)))
	wantKeys(t, c, "copy/", "copy/000003=x@1")
}

func TestOutputRefusesWhatItCannotWrite(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	out := newOutput(t, c, span.OutputOptions{From: "a/", To: "copy/", Span: kv.Prefix("copy/in/")})
	start(t, out, newEnv())
	must(t, out.Recover(t.Context(), 1, nil))
	good := whole(1, "a/in/1", "x")
	wantRefusal(t, write(t, out, good, whole(2, "b/in/1", "x")), kv.ErrInvalid, `"b/in/1" lacks the prefix`)
	wantRefusal(t, write(t, out, good, whole(2, "a/out/1", "x")), kv.ErrInvalid, `"copy/out/1" is outside`)
	wantRefusal(t, write(t, out, good, whole(2, "a/in/"+strings.Repeat("k", kv.MaxKeySize-5), "x")), kv.ErrLimit, "position 2")
	wantRefusal(t, write(t, out, good, whole(2, "a/in/2", strings.Repeat("v", kv.MaxValueSize+1))), kv.ErrLimit, "the value")

	// The output's own calls may name reserved keys, and an item's must not.
	out = newOutput(t, c, span.OutputOptions{})
	start(t, out, newEnv())
	must(t, out.Recover(t.Context(), 1, nil))
	wantRefusal(t, write(t, out, whole(1, kv.Reserved+"px", "x")), kv.ErrInvalid, "outside")
	wantKeys(t, c, "", "")
}

func TestDeposedCopyCommitsNothing(t *testing.T) {
	t.Parallel()
	c, env := newStore(t), newEnv()
	old, successor := openOutput(t, c, env), openOutput(t, c, env)
	must(t, successor.Recover(t.Context(), 10, nil))
	for _, err := range []error{write(t, old, whole(1, "a/old", "x")), old.Recover(t.Context(), 9, nil)} {
		if !errors.Is(err, kv.ErrFenced) {
			t.Fatalf("the deposed copy got %v", err)
		}
	}
	must(t, write(t, successor, whole(1, "a/new", "x")))
	wantKeys(t, c, "", "copy/new=x@1")
}

func TestOutputRefusesATargetThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	c, env := newStore(t), newEnv()
	out := openOutput(t, c, env)
	must(t, write(t, out, whole(5, "a/1", "x")))
	saved := checkpoint(t, out)

	// Under another id the target has no position, as if it had been restored.
	wantRefusal(t, openOutput(t, c, newEnv()).Recover(t.Context(), 2, saved), kv.ErrWrongStore, "has lost writes")
	wantRefusal(t, openOutput(t, newStore(t), env).Recover(t.Context(), 2, saved), kv.ErrWrongStore, "was of store")
	for naming, opts := range map[string]span.OutputOptions{`is now of ["b/"`: {From: "a/", To: "b/"}, `would now replace "b/"`: {From: "b/", To: "copy/"}} {
		out = newOutput(t, c, opts)
		start(t, out, env)
		wantRefusal(t, out.Recover(t.Context(), 2, saved), kv.ErrInvalid, naming)
	}
}
