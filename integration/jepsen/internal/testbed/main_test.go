package testbed

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/rangestore/rangestore/store/client"
)

const (
	// patience ends a test that hangs.
	patience = 2 * time.Minute
	// binaryEnv passes the program under test to the isolated process.
	binaryEnv = "JEPSEN_TESTBED_BINARY"
)

func TestMain(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// buildAndRun builds first, since the namespaces have no network to fetch modules.
func buildAndRun(m *testing.M) (int, error) {
	if os.Getenv(binaryEnv) == "" {
		dir, err := os.MkdirTemp("", "rangestore-testbed-")
		if err != nil {
			return 1, err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		binary := filepath.Join(dir, "rangestore")
		build := exec.Command("go", "build", "-o", binary, "../../../../cmd/rangestore")
		build.Stderr = os.Stderr
		if err := build.Run(); err != nil {
			return 1, err
		}
		if err := os.Setenv(binaryEnv, binary); err != nil {
			return 1, err
		}
	}
	if code, outer, err := Isolate(context.Background()); outer || err != nil {
		return code, err
	}
	return m.Run(), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns a bed, or skips the test if that lacks what it needs.
func start(t *testing.T, opts Options, needs ...Ability) (context.Context, *Bed) {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	opts.Binary, opts.Dir = os.Getenv(binaryEnv), t.TempDir()
	b, err := Start(ctx, opts)
	must(t, err)
	t.Cleanup(func() {
		must(t, b.Close())
		if _, err := os.Stat(b.scratch); err == nil {
			t.Error("Close left", b.scratch)
		}
	})
	for _, a := range needs {
		if why := b.Lacks(a); why != "" {
			t.Skip(why)
		}
	}
	return ctx, b
}

func dial(t *testing.T, endpoints ...string) *client.Client {
	t.Helper()
	c, err := client.Dial(client.Options{Endpoints: endpoints})
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func await(ctx context.Context, t *testing.T, what string, done func() bool) {
	t.Helper()
	for !done() {
		if sleep(ctx, 10*time.Millisecond); ctx.Err() != nil {
			t.Fatal("gave up waiting until", what)
		}
	}
}
