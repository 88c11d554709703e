package span_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/storetest"
)

func openInput(t *testing.T, c *client.Client, opts span.InputOptions, saved []byte) *span.Input {
	t.Helper()
	in := newInput(t, c, "a/", opts)
	start(t, in, newEnv())
	must(t, in.Recover(t.Context(), 1, saved))
	return in
}

// wantItems polls an item for each description, and returns the last.
func wantItems(t *testing.T, in *span.Input, wants ...string) (item pipeline.Item) {
	t.Helper()
	for _, want := range wants {
		var err error
		item, _, err = in.Poll(t.Context(), patience)
		must(t, err)
		got := fmt.Sprint(item.Position)
		if item.Partial {
			got = "partial"
		}
		for _, reset := range item.Reset {
			got += " reset " + reset.String()
		}
		for _, change := range item.Changes {
			got += fmt.Sprintf(" %s=%.8s", change.Key, change.Value)
		}
		if got != want {
			t.Fatalf("polled %s, want %s", got, want)
		}
	}
	return item
}

func TestOnceEndsWhereTheStoreStoodAtTheStart(t *testing.T) {
	t.Parallel()
	c, once := newStore(t), span.InputOptions{Once: true}
	lsn := put(t, c, "a/1", "x", "b/1", "x")
	in := openInput(t, c, once, nil)
	wantItems(t, in, `partial reset ["a/", "a0")`, "partial a/1=x", fmt.Sprint(lsn))
	saved := checkpoint(t, in)

	lsn = put(t, c, "a/3", "y", "b/1", "y", "a/2", "y")
	put(t, c, "b/1", "z")
	in = openInput(t, c, once, saved)
	for range 2 { // a recovery does not move the end
		put(t, c, "a/late", "z")
		must(t, in.Stop(t.Context()))
		must(t, in.Start(t.Context(), newEnv()))
		must(t, in.Recover(t.Context(), 2, saved))
		wantItems(t, in, fmt.Sprint(lsn, " a/3=y a/2=y"))
		item, ok, err := in.Poll(t.Context(), patience)
		must(t, err)
		if done, _ := in.Completed(t.Context()); ok || !done {
			t.Fatalf("completed: %v, and polled %+v", done, item)
		}
	}
}

func TestWatermarkMovesWhileIdleAndPassesNoRecord(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	lsn := put(t, c, "b/1", "x")
	in := openInput(t, c, span.InputOptions{}, nil)
	wantItems(t, in, `partial reset ["a/", "a0")`, fmt.Sprint(lsn))
	watermark := func() time.Time {
		w, err := in.Watermark(t.Context())
		must(t, err)
		return w
	}

	session, err := c.NewSession(t.Context(), "renews", kv.MinSessionTTL)
	must(t, err)
	idleSince := time.Now()
	eventually(t, "a renewal moves the watermark", func() bool {
		_, _, err := in.Poll(t.Context(), 0)
		must(t, err)
		return watermark().After(idleSince)
	})
	must(t, session.Close())

	var backlog []uint64
	for range 20 {
		backlog = append(backlog, put(t, c, "a/1", "x"))
	}
	for _, lsn := range backlog {
		before := watermark()
		if item := wantItems(t, in, fmt.Sprint(lsn, " a/1=x")); item.Time.Before(before) || !watermark().Equal(item.Time) {
			t.Fatalf("an item of %v took the watermark from %v to %v", item.Time, before, watermark())
		}
	}
}

func TestOnlyTheTrimmedRangeIsReset(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 32 << 10 }}).Client()
	must(t, c.Split(t.Context(), []byte("a/m")))
	lsn := put(t, c, "a/quiet", "0")
	in := openInput(t, c, span.InputOptions{}, nil)
	wantItems(t, in, `partial reset ["a/", "a0")`, "partial a/quiet=0", fmt.Sprint(lsn))
	saved := checkpoint(t, in)

	busy := put(t, c, "a/busy", strings.Repeat("x", 64<<10))
	put(t, c, "a/quiet", "1")
	lsn = put(t, c, "a/quiet", "2")
	eventually(t, "the busy range is trimmed", func() bool { return rangeOf(t, c, "a/busy").Horizon >= busy })
	must(t, in.Recover(t.Context(), 2, saved))
	wantItems(t, in, `partial reset ["a/", "a/m")`, "partial a/busy=xxxxxxxx", "partial a/quiet=1", fmt.Sprint(lsn, " a/quiet=2"))
}

func TestBrokenImageIsAnError(t *testing.T) {
	if testing.Short() {
		t.Skip("writes an image too large for the stream's buffers")
	}
	t.Parallel()
	cluster := storetest.New(t, storetest.Options{})
	for i := range 32 {
		put(t, cluster.Client(), fmt.Sprint("a/", i), strings.Repeat("x", 1<<20))
	}
	in := openInput(t, cluster.Client(), span.InputOptions{}, nil)
	wantItems(t, in, `partial reset ["a/", "a0")`)
	cluster.Stop(0)
	for {
		item, _, err := in.Poll(t.Context(), patience)
		if errors.Is(err, kv.ErrUnavailable) && !pipeline.IsPermanent(err) {
			return
		}
		if err != nil || !item.Partial || item.Reset != nil {
			t.Fatalf("polled position %d, partial: %v, with %v", item.Position, item.Partial, err)
		}
	}
}

func TestInputRefusesAnotherCheckpoint(t *testing.T) {
	t.Parallel()
	c := newStore(t)
	saved := string(checkpoint(t, openInput(t, c, span.InputOptions{}, nil)))
	for _, tc := range []struct {
		c                     *client.Client
		prefix, saved, naming string
		kind                  error
	}{
		{c, "b/", saved, `["a/", "a0")`, kv.ErrInvalid},
		{newStore(t), "a/", saved, "store", kv.ErrWrongStore},
		{c, "a/", strings.Replace(saved, `"version":1`, `"version":2`, 1), "format 2", kv.ErrVersion},
		{c, "a/", strings.Replace(saved, `"lsn":0`, `"lsn":"x"`, 1), "lsn", kv.ErrDamaged},
		{c, "a/", `{"version":1,"line":7}`, "not that of a span input", kv.ErrInvalid},
	} {
		in := newInput(t, tc.c, tc.prefix, span.InputOptions{})
		start(t, in, newEnv())
		wantRefusal(t, in.Recover(t.Context(), 1, []byte(tc.saved)), tc.kind, tc.naming)
	}
	for _, bad := range []kv.Span{{Start: []byte("b"), End: []byte("a")}, kv.Prefix(kv.Reserved + "p")} {
		if _, err := span.NewInput(c, bad, span.InputOptions{}); !errors.Is(err, kv.ErrInvalid) {
			t.Fatalf("an input of %v: %v", bad, err)
		}
	}
}
