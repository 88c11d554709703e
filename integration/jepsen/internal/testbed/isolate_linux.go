package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stageEnv tells a re-executed program why it runs.
	stageEnv   = "JEPSEN_TESTBED_STAGE"
	stageTrial = "trial"
	stageRun   = "run"

	// interruptGrace is how long an interrupted run may take to write its report.
	interruptGrace = time.Minute
)

// errNotIsolated is why this process has no namespaces of its own, or nil if it
// has. It describes the process, so it is global. Only Isolate writes it.
var errNotIsolated = errors.New("the program runs in no namespaces of its own")

// Isolate executes the program again in network, mount and pid namespaces of its
// own, so that the kernel removes all it made when it ends, even by SIGKILL.
// Call it first thing: what precedes it runs several times.
//
// In the outer process it waits and returns the exit code and true. SIGINT,
// SIGTERM and the end of ctx reach the inner process as one SIGINT. In the inner
// process, and where the system allows no namespaces, it returns false at once.
func Isolate(ctx context.Context) (code int, outer bool, err error) {
	if stage := os.Getenv(stageEnv); stage != "" && os.Getpid() == 1 {
		errNotIsolated = errors.Join(os.Unsetenv(stageEnv), furnish())
		if stage == stageTrial && errNotIsolated == nil {
			return 0, true, nil
		}
		return 0, false, errNotIsolated
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The kernel takes the thread that forked for the parent.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for _, attr := range []*syscall.SysProcAttr{namespaces(), withUser(namespaces())} {
		// Some systems grant the namespaces and then refuse all that is done in them.
		if out, err := again(ctx, stageTrial, attr).CombinedOutput(); err != nil {
			errNotIsolated = fmt.Errorf("this user may not create namespaces: %s", strings.TrimSpace(fmt.Sprintf("%v %s", err, out)))
			continue
		}
		cmd := again(ctx, stageRun, attr)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if err := cmd.Run(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
			return 1, true, fmt.Errorf("the isolated run: %w", err)
		}
		return cmd.ProcessState.ExitCode(), true, nil
	}
	return 0, false, ctx.Err()
}

func namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
		Setpgid:    true, // or Ctrl-C would stop the nodes too
	}
}

func withUser(attr *syscall.SysProcAttr) *syscall.SysProcAttr {
	attr.Cloneflags |= syscall.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	return attr
}

func again(ctx context.Context, stage string, attr *syscall.SysProcAttr) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/proc/self/exe")
	cmd.Args, cmd.Env, cmd.SysProcAttr = os.Args, append(os.Environ(), stageEnv+"="+stage), attr
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, interruptGrace
	return cmd
}

// furnish makes new namespaces fit to live in.
func furnish() error {
	// Shared mounts would carry ours back to the host.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("making mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /proc: %w", err)
	}
	_, err := run("", "ip", "link", "set", "lo", "up")
	return err
}
