package span_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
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

// spy notes what an output is told.
type spy struct {
	*span.Output
	resets           int
	versions, epochs []uint64
}

func (s *spy) Recover(ctx context.Context, version uint64, saved []byte) error {
	s.versions = append(s.versions, version)
	return s.Output.Recover(ctx, version, saved)
}

func (s *spy) Checkpointed(ctx context.Context, epoch uint64) error {
	s.epochs = append(s.epochs, epoch)
	return s.Output.Checkpointed(ctx, epoch)
}

func (s *spy) WriteBatch(ctx context.Context, batch pipeline.Batch) (bool, error) {
	for _, item := range batch.Items {
		s.resets += len(item.Reset)
	}
	return s.Output.WriteBatch(ctx, batch)
}

func newSpy(t *testing.T, c *client.Client, to string) *spy {
	t.Helper()
	return &spy{Output: newOutput(t, c, span.OutputOptions{From: "a/", To: to})}
}

// copyOnce runs a pipeline in home that copies a/ of source.
func copyOnce(t *testing.T, home, source *client.Client, out *spy) error {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return pipeline.Run(ctx, home, pipeline.Options{
		Name:    "p",
		Inputs:  map[string]pipeline.Input{"in": newInput(t, source, "a/", span.InputOptions{Once: true})},
		Outputs: map[string]pipeline.Output{"out": out},
	})
}

func lagOf(t *testing.T, c *client.Client) pipeline.Lag {
	t.Helper()
	list, err := pipeline.List(t.Context(), c, "")
	if err != nil || len(list) != 1 || len(list[0].Lag) != 1 {
		t.Fatalf("listed %+v, %v", list, err)
	}
	return list[0].Lag[0]
}

func TestPipelineMustNotFeedOnItself(t *testing.T) {
	t.Parallel()
	c, other := newStore(t), newStore(t)
	put(t, c, "a/1", "x")
	wantRefusal(t, copyOnce(t, c, c, newSpy(t, c, "a/copy/")), kv.ErrInvalid, "feed on itself")
	wantKeys(t, c, "", "a/1=x@1")

	must(t, copyOnce(t, other, c, newSpy(t, other, "a/")))
	wantKeys(t, other, "", "a/1=x@1")
	if lag := lagOf(t, other); !lag.Elsewhere {
		t.Fatalf("the lag behind another store is %+v", lag)
	}
}

func TestStoppedPipelineHoldsHistoryUntilRemoved(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.History = time.Millisecond }}).Client()
	must(t, c.Split(t.Context(), []byte("b")))
	put(t, c, "a/1", "0")
	out := newSpy(t, c, "copy/")
	must(t, copyOnce(t, c, c, out))

	put(t, c, "a/1", "1")
	must(t, c.Split(t.Context(), []byte("a/2")))
	// Once b/ is trimmed through this transaction, a/ would have been too.
	lsn := put(t, c, "a/1", "2", "a/2", "2", "b/1", "x")
	eventually(t, "the range that nobody reads is trimmed", func() bool { return rangeOf(t, c, "b/").Horizon >= lsn })
	if lag := lagOf(t, c); lag.Transactions != 2 || lag.Behind <= 0 || lag.NeedsImage || lag.More {
		t.Fatalf("the lag is %+v", lag)
	}
	must(t, copyOnce(t, c, c, out))
	wantKeys(t, c, "copy/2", "copy/2=2@1")
	if lag := lagOf(t, c); out.resets != 1 || lag.Transactions != 0 || lag.Behind != 0 {
		t.Fatalf("after %d resets the lag is %+v", out.resets, lag)
	}

	unread := put(t, c, "a/1", "3", "b/1", "y")
	eventually(t, "what was read is trimmed", func() bool {
		return rangeOf(t, c, "b/").Horizon >= unread && rangeOf(t, c, "a/").Horizon == lsn
	})
	must(t, pipeline.Remove(t.Context(), c, "p"))
	eventually(t, "the rest is trimmed", func() bool { return rangeOf(t, c, "a/").Horizon == unread })
}

func TestBudgetWinsOverAHold(t *testing.T) {
	t.Parallel()
	c := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.HistorySize = 32 << 10 }}).Client()
	put(t, c, "a/gone", "x", "a/same", "x")
	out := newSpy(t, c, "copy/")
	must(t, copyOnce(t, c, c, out))

	_, err := c.Delete(t.Context(), []byte("a/gone"))
	must(t, err)
	put(t, c, "a/new", strings.Repeat("x", 64<<10))
	put(t, c, "a/new", "x")
	eventually(t, "the pipeline needs an image", func() bool { return lagOf(t, c).NeedsImage })
	must(t, copyOnce(t, c, c, out))
	wantKeys(t, c, "copy/", "copy/new=x@1 copy/same=x@1")
	if out.resets != 2 {
		t.Fatalf("%d resets, want the first and one more", out.resets)
	}
}

func TestRestoreGivesAnImageAndNoEpochRepeats(t *testing.T) {
	t.Parallel()
	cluster, target := storetest.New(t, storetest.Options{}), newStore(t)
	c, out := cluster.Client(), newSpy(t, target, "copy/")
	put(t, c, "a/kept", "x")
	must(t, copyOnce(t, c, c, out))
	var backup bytes.Buffer
	_, err := c.Backup(t.Context(), &backup, client.BackupOptions{})
	must(t, err)
	file := filepath.Join(t.TempDir(), "backup")
	must(t, os.WriteFile(file, backup.Bytes(), 0o600))

	for range 2 { // the same backup again
		put(t, c, "a/lost", "x")
		must(t, copyOnce(t, c, c, out))
		wantKeys(t, target, "", "copy/kept=x@1 copy/lost=x@1")

		cluster.Wipe(0)
		_, err = store.Restore(t.Context(), file, cluster.Dir(0), store.TimelineOptions{})
		must(t, err)
		cluster.Start(0)
		cluster.WaitReady()
		if lag := lagOf(t, c); !lag.NeedsImage {
			t.Fatalf("after a restore the lag is %+v", lag)
		}
		must(t, copyOnce(t, c, c, out))
		wantKeys(t, target, "", "copy/kept=x@1")
	}
	for _, numbers := range [][]uint64{out.versions, out.epochs} {
		if len(numbers) < 5 || !slices.IsSorted(numbers) || len(slices.Compact(slices.Clone(numbers))) != len(numbers) {
			t.Fatalf("replica versions %v and epochs %v must rise", out.versions, out.epochs)
		}
	}
}

func TestConfinedTokenRunsAPipelineOfItsPrefix(t *testing.T) {
	t.Parallel()
	secret := kv.NewSecret()
	cluster := storetest.New(t, storetest.Options{Configure: func(_ int, o *store.Options) { o.Secret = secret }})
	token, err := cluster.Client().CreateToken(t.Context(), kv.Grant{Name: "p", Right: kv.RightWrite, Prefix: "p"})
	must(t, err)
	confined, err := client.Dial(client.Options{Endpoints: cluster.Endpoints(), Token: token})
	must(t, err)
	defer func() { must(t, confined.Close()) }()

	source := newStore(t)
	put(t, source, "a/1", "x")
	if err := copyOnce(t, source, source, newSpy(t, confined, "q/")); !errors.Is(err, kv.ErrDenied) {
		t.Fatalf("writing outside the token's prefix: %v", err)
	}
	must(t, copyOnce(t, source, source, newSpy(t, confined, "p/")))
	wantKeys(t, confined, "p/", "p/1=x@1")
}
