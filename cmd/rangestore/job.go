package main

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// groupPoll is the pause between two looks at a process group that is ending.
const groupPoll = 10 * time.Millisecond

// runJob runs cmd in a process group of its own and passes signals on to it.
// When cmd exits, or allowed ends, the whole group is stopped. It returns the
// cause of allowed, or else the [exitStatus] that a shell would report, even 0.
func runJob(allowed context.Context, cmd *exec.Cmd, grace time.Duration) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)
	// Ctrl-Z would suspend either the job or the process that watches its lease,
	// and never both. The job inherits this.
	signal.Ignore(syscall.SIGTSTP)

	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	runtime.LockOSThread() // the kernel takes the thread that forked for the parent
	defer runtime.UnlockOSThread()
	defer lendTerminal(cmd)()
	if err := cmd.Start(); err != nil {
		return err
	}
	group := processGroup(cmd.Process.Pid)
	exited := make(chan struct{})
	var err error
	go func() {
		defer close(exited)
		err = cmd.Wait()
	}()

	var lost error
	for running := true; running; {
		select {
		case sig := <-signals:
			group.signal(sig.(syscall.Signal))
		case <-exited:
			running = false
		case <-allowed.Done():
			running, lost = false, context.Cause(allowed)
		}
	}
	group.stop(grace)
	<-exited
	if lost != nil || cmd.ProcessState == nil {
		return cmp.Or(lost, err)
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitStatus(128 + status.Signal())
	}
	return exitStatus(cmd.ProcessState.ExitCode())
}

// lendTerminal lets an interactive cmd read the terminal, which only the
// foreground group may do. It returns the function that takes it back.
func lendTerminal(cmd *exec.Cmd) (takeBack func()) {
	in, ok := cmd.Stdin.(*os.File)
	if !ok || !isTerminal(cmd.Stdout) { // in a pipeline, a pager may want it
		return func() {}
	}
	fd, own := int(in.Fd()), syscall.Getpgrp()
	if foreground, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err != nil || foreground != own {
		return func() {}
	}
	cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, fd
	return func() {
		signal.Ignore(syscall.SIGTTOU)
		_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPGRP, own) // fails only if the terminal is gone
	}
}

type processGroup int

// signal sends sig to every process of the group, and wakes any that is stopped
// so that it can act on it. A group that is gone needs neither.
func (g processGroup) signal(sig syscall.Signal) {
	_ = syscall.Kill(-int(g), sig)
	_ = syscall.Kill(-int(g), syscall.SIGCONT)
}

// stop sends SIGTERM, and SIGKILL to whatever is left after grace.
func (g processGroup) stop(grace time.Duration) {
	g.signal(syscall.SIGTERM)
	for deadline := time.Now().Add(grace); syscall.Kill(-int(g), 0) == nil; time.Sleep(groupPoll) {
		if time.Now().After(deadline) {
			g.signal(syscall.SIGKILL)
			return
		}
	}
}
