package integration

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// hold runs a job under a lease of orders/, and returns the runner and the fence.
func (f *fixture) hold(ttl time.Duration) (*procs.Process, string) {
	path := filepath.Join(f.dir, "fence")
	runner := f.background(append(f.EndpointsFlag(), "lease", "run", "orders/", "--ttl", ttl.String(), "--",
		"sh", "-c", `echo $RANGESTORE_FENCE > "$0"; exec sleep 120`, path)...)
	var fence []byte
	f.await("the job to start", func() bool {
		fence, _ = os.ReadFile(path)
		return len(fence) > 0
	})
	return runner, strings.TrimSpace(string(fence))
}

func TestAHolderOutlastsAFrozenLeader(t *testing.T) {
	const ttl = 5 * time.Second
	f := start(t, 3)
	runner, fence := f.hold(ttl)
	holdsFor := func(d time.Duration) {
		t.Helper()
		select {
		case <-runner.Done():
			t.Fatal("the holder lost its lease:", runner.Wait())
		case <-time.After(d):
		}
	}

	leader := f.leader()
	f.check(leader.Signal(syscall.SIGSTOP))
	holdsFor(3 * ttl)
	f.run("put", "orders/1", "while frozen", "--fence", fence)

	// It wakes as a leader that has seen no renewal for three TTLs.
	f.check(leader.Signal(syscall.SIGCONT))
	f.check(leader.Ready(f.ctx))
	holdsFor(ttl / 2)
	f.run("put", "orders/1", "afterwards", "--fence", fence)
}

func TestAFrozenHolderIsReplacedAndStops(t *testing.T) {
	f := start(t, 1)
	runner, old := f.hold(2 * time.Second)
	f.check(runner.Signal(syscall.SIGSTOP))
	f.run("put", "orders/1", "successor", "--fence", f.run("lease", "acquire", "orders/", "--wait"))

	f.check(runner.Signal(syscall.SIGCONT))
	if exit, ok := errors.AsType[*exec.ExitError](runner.Wait()); !ok || exit.ExitCode() != 4 {
		t.Errorf("the old holder ended with %v, want exit status 4", runner.Wait())
	}
	_, err := f.Run(f.ctx, "", "put", "orders/1", "late", "--fence", old)
	if exit, ok := errors.AsType[*procs.ExitError](err); !ok || exit.Code != 4 {
		t.Errorf("the late write ended with %v, want exit 4", err)
	}
	if got := f.run("get", "orders/1"); got != "successor" {
		t.Errorf("orders/1 is %q", got)
	}
}
