package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/storetest"
)

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

// alterValue replaces text in a stopped node's data, with checksums that are right.
func alterValue(t *testing.T, dir, from, to string) {
	t.Helper()
	comparer := *pebble.DefaultComparer
	comparer.Name = "rangestore.v1"
	db, err := pebble.Open(filepath.Join(dir, "state"), &pebble.Options{Comparer: &comparer, FS: vfs.Default, Logger: quiet{pebble.DefaultLogger}, DisableAutomaticCompactions: true})
	must(t, err)
	iter, err := db.NewIter(nil)
	must(t, err)
	for iter.First(); iter.Valid(); iter.Next() {
		if bytes.Contains(iter.Value(), []byte(from)) {
			must(t, db.Set(iter.Key(), bytes.Replace(iter.Value(), []byte(from), []byte(to), 1), pebble.Sync))
		}
	}
	must(t, errors.Join(iter.Close(), db.Flush(), db.Close()))
}

func TestVerifyNamesTheMemberAndRangeThatDiffer(t *testing.T) {
	t.Parallel()
	ctx := within(t, patience)
	c := storetest.New(t, storetest.Options{Nodes: 3})
	must(t, c.Client().Split(ctx, []byte("m"), []byte("t")))
	put(t, c.Client(), "n", "the true value")

	var writing sync.WaitGroup
	writing.Go(func() {
		for i := range 100 {
			if _, err := c.Client().Put(ctx, []byte("a"), fmt.Append(nil, i)); err != nil {
				t.Error(err)
			}
		}
	})
	for i := range 3 {
		if v, err := c.Store(i).Client().Verify(ctx); err != nil || len(v.Members) != 3 {
			t.Errorf("through node %d, under writes: %+v, %v", i, v, err)
		}
	}
	writing.Wait()

	c.Stop(1)
	v, err := c.Client().Verify(ctx)
	wantKind(t, err, kv.ErrUnavailable, "n1 could not be compared")
	if len(v.Members) != 3 || v.Members[0].Err != nil || v.Members[1].Err == nil || len(v.Differences) > 0 {
		t.Fatalf("with n1 stopped: %+v", v)
	}

	alterValue(t, c.Dir(1), "the true value", "a subtle fake!")
	c.Start(1)
	c.WaitReady()
	v, err = c.Client().Verify(ctx)
	wantKind(t, err, kv.ErrDamaged, "differs on n1")
	if d := v.Differences; len(d) != 1 || d[0].Part != kv.PartKeys || string(d[0].Span.Start) != "m" || !slices.Equal(d[0].Members, []string{"n1"}) {
		t.Fatalf("the differences are %+v", d)
	}
}
