package span_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/pipeline"
	"github.com/rangestore/rangestore/store/pipeline/span"
	"github.com/rangestore/rangestore/store/storetest"
)

const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRefusal(t *testing.T, err, kind error, naming string) {
	t.Helper()
	if !errors.Is(err, kind) || !pipeline.IsPermanent(err) || !strings.Contains(err.Error(), naming) {
		t.Fatalf("got %v, want a permanent %q naming %q", err, kind, naming)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func newStore(t *testing.T) *client.Client {
	t.Helper()
	return storetest.New(t, storetest.Options{}).Store(0).Client()
}

// put writes pairs of key and value in one transaction, and returns its LSN.
func put(t *testing.T, c *client.Client, pairs ...string) uint64 {
	t.Helper()
	var txn kv.Txn
	for pair := range slices.Chunk(pairs, 2) {
		txn.Then = append(txn.Then, kv.Put([]byte(pair[0]), []byte(pair[1])))
	}
	result, err := c.Txn(t.Context(), txn)
	must(t, err)
	return result.LSN
}

func scan(t *testing.T, c *client.Client, prefix string) (items []kv.Item) {
	t.Helper()
	for item, err := range c.Scan(t.Context(), kv.Prefix(prefix)) {
		must(t, err)
		items = append(items, item)
	}
	return items
}

// wantKeys compares the keys of a prefix with a list of key=value@version.
func wantKeys(t *testing.T, c *client.Client, prefix, want string) {
	t.Helper()
	var got []string
	for _, item := range scan(t, c, prefix) {
		got = append(got, fmt.Sprintf("%s=%s@%d", item.Key, item.Value, item.Version))
	}
	if got := strings.Join(got, " "); got != want {
		t.Fatalf("the store has %.500s, want %s", got, want)
	}
}

func newEnv() pipeline.Env {
	return pipeline.Env{Pipeline: "p", Name: "plugin", ID: rand.Text(), Logger: hclog.NewNullLogger()}
}

func start(t *testing.T, p pipeline.Plugin, env pipeline.Env) {
	t.Helper()
	must(t, p.Start(t.Context(), env))
	t.Cleanup(func() { must(t, p.Stop(context.Background())) })
}

func checkpoint(t *testing.T, p pipeline.Checkpointed) []byte {
	t.Helper()
	saved, err := p.Checkpoint(t.Context())
	must(t, err)
	return saved
}

func newInput(t *testing.T, c *client.Client, prefix string, opts span.InputOptions) *span.Input {
	t.Helper()
	in, err := span.NewInput(c, kv.Prefix(prefix), opts)
	must(t, err)
	return in
}

func newOutput(t *testing.T, c *client.Client, opts span.OutputOptions) *span.Output {
	t.Helper()
	out, err := span.NewOutput(c, opts)
	must(t, err)
	return out
}

// rangeOf returns the range in which a prefix begins.
func rangeOf(t *testing.T, c *client.Client, prefix string) kv.Range {
	t.Helper()
	ranges, err := c.Ranges(t.Context(), kv.Prefix(prefix))
	must(t, err)
	return ranges[0]
}
