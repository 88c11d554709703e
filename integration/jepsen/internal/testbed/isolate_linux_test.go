package testbed

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

const (
	// waiterEnv makes the test binary a run that waits to be interrupted.
	waiterEnv       = "JEPSEN_TESTBED_WAITER"
	interruptedCode = 7
)

func TestARunEndsWithItsOuterProcess(t *testing.T) {
	if os.Getenv(waiterEnv) != "" {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		fmt.Println(os.Getpid())
		sleep(ctx, 2*patience)
		stop()
		os.Exit(interruptedCode)
	}
	if errNotIsolated != nil {
		t.Skip(errNotIsolated)
	}
	for sig, want := range map[syscall.Signal]int{syscall.SIGINT: interruptedCode, syscall.SIGTERM: interruptedCode, syscall.SIGKILL: -1} {
		cmd := procs.Command(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(cmd.Env, waiterEnv+"=1")
		r, w, err := os.Pipe()
		must(t, err)
		cmd.Stdout = w
		must(t, errors.Join(cmd.Start(), w.Close(), r.SetReadDeadline(time.Now().Add(patience))))
		out := bufio.NewReader(r)
		if pid, err := out.ReadString('\n'); pid != "1\n" {
			t.Fatalf("the inner process has pid %q, %v", pid, err)
		}
		must(t, cmd.Process.Signal(sig))
		_, err = io.Copy(io.Discard, out) // ends when no process holds the pipe
		must(t, errors.Join(err, r.Close()))
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != want {
			t.Errorf("after %v the run ended with %v, want %d", sig, err, want)
		}
	}
}
