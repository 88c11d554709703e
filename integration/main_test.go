package integration

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/store/client"
)

// patience ends a test that hangs.
const patience = 2 * time.Minute

// binary is the program under test, built once by TestMain.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rangestore-integration-")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "rangestore")
	code := 1
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/rangestore").CombinedOutput(); err != nil {
		log.Printf("go build: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	if err := os.RemoveAll(dir); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// fixture is a cluster of processes and a client of it. If the test fails, its
// directory is kept, with the data and the logs.
type fixture struct {
	*procs.Cluster
	t      *testing.T
	ctx    context.Context
	dir    string
	client *client.Client
}

func start(t *testing.T, nodes int, flags ...string) *fixture {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	f := &fixture{t: t, ctx: ctx}
	var err error
	f.dir, err = os.MkdirTemp("", path.Base(t.Name()))
	f.check(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("data and logs are in", f.dir)
		} else {
			f.check(os.RemoveAll(f.dir))
		}
	})
	f.Cluster, err = procs.StartCluster(ctx, procs.Options{Binary: binary, Dir: f.dir, Nodes: nodes, Flags: flags})
	f.check(err)
	t.Cleanup(func() { f.check(f.Close()) })
	f.client, err = client.Dial(client.Options{Endpoints: f.Endpoints()})
	f.check(err)
	t.Cleanup(func() { f.check(f.client.Close()) })
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) run(args ...string) string {
	f.t.Helper()
	out, err := f.Run(f.ctx, "", args...)
	f.check(err)
	return strings.TrimSpace(out)
}

// background starts a client command, which is killed at the end of the test.
func (f *fixture) background(args ...string) *procs.Process {
	f.t.Helper()
	p, err := procs.Start(filepath.Join(f.dir, "clients.log"), binary, args...)
	f.check(err)
	f.t.Cleanup(func() { f.check(p.Kill()) })
	return p
}

func (f *fixture) leader() *procs.Node {
	f.t.Helper()
	n, err := f.Leader(f.ctx)
	f.check(err)
	return n
}

func (f *fixture) await(what string, holds func() bool) {
	f.t.Helper()
	for !holds() {
		if f.ctx.Err() != nil {
			f.t.Fatal("gave up waiting for", what)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
