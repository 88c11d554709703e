// Package procs starts, kills and restarts real rangestore processes on
// loopback, for the demo, the black-box tests and the benchmark. It needs only
// the standard library. On Linux the processes die with their parent.
package procs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// terminateGrace is how long a process has to obey SIGTERM before it is killed.
const terminateGrace = 20 * time.Second

// Process is a child process that is reaped as soon as it ends.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// Command is [exec.CommandContext] for a child that dies with its parent and
// inherits no RANGESTORE_ variable, which could aim it at another cluster.
func Command(ctx context.Context, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "RANGESTORE_") })
	cmd.SysProcAttr = dieWithParent()
	return cmd
}

// Start runs binary in the background and appends its output to the file log.
func Start(log, binary string, args ...string) (*Process, error) {
	out, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	p := &Process{cmd: Command(context.Background(), binary, args...), done: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = out, out
	started := make(chan error)
	go func() {
		// The kernel takes the thread that forked for the parent, so that
		// thread must live as long as the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.done)
		p.err = p.cmd.Start()
		started <- p.err
		if p.err == nil {
			p.err = p.cmd.Wait()
		}
		p.err = errors.Join(p.err, out.Close())
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end, and fails unless its status was 0.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Signal sends sig. It is no error if the process has ended.
func (p *Process) Signal(sig os.Signal) error {
	if err := p.cmd.Process.Signal(sig); !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return nil
}

// Kill sends SIGKILL and waits for the process to end.
func (p *Process) Kill() error {
	if err := p.Signal(syscall.SIGKILL); err != nil {
		return err
	}
	<-p.done
	return nil
}

// Terminate sends SIGTERM and waits. It fails unless the process exits with
// status 0, and kills one that does not exit at all.
func (p *Process) Terminate() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return err
	}
	select {
	case <-p.done:
		return p.err
	case <-time.After(terminateGrace):
		return errors.Join(fmt.Errorf("process %d ignored SIGTERM for %v", p.Pid(), terminateGrace), p.Kill())
	}
}
