package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// Node is one machine of the cluster. Its addresses never change.
type Node struct {
	Name string
	// ClientAddr leads through a proxy, and HTTPAddr straight to the node.
	ClientAddr, HTTPAddr string
	// Log is the file that receives the output of all the node's processes.
	Log string

	bed            *Bed
	place          place
	clients, peers *proxy

	mu      sync.Mutex // guards the rest
	disk    *disk
	proc    procs.Node // its Process is nil unless one has yet to be accounted for
	killed  bool       // we sent that process SIGKILL
	crashes []error
}

func (n *Node) listen() (err error) {
	if n.clients, err = newProxy(n.place.proxyHost, n.place.client); err != nil {
		return err
	}
	n.ClientAddr, n.HTTPAddr = n.clients.addr(), n.place.http
	n.peers, err = newProxy(n.place.proxyHost, n.place.peer)
	return err
}

func (n *Node) configure(binary string, flags []string) {
	command := slices.Concat(n.place.enter, []string{
		binary, "serve", "--dir", n.disk.data(), "--name", n.Name, "--advertise", n.peers.addr(),
		"--client-addr", n.place.client, "--http-addr", n.place.http, "--peer-addr", n.place.peer,
	}, n.place.flags, flags)
	n.proc = procs.Node{Name: n.Name, Log: n.Log, HTTPAddr: n.HTTPAddr, Binary: command[0], Args: command[1:]}
}

// running reports whether the node has a process, and notes how the last one
// ended if it has not.
func (n *Node) running() bool {
	if n.proc.Process == nil {
		return false
	}
	select {
	case <-n.proc.Done():
	default:
		return true
	}
	// The status decides, because a node may panic just before we kill it.
	if err := n.proc.Wait(); err != nil && (!n.killed || !bySignal(err)) {
		n.crashes = append(n.crashes, fmt.Errorf("%s ended with %w; see %s", n.Name, err, n.Log))
	}
	n.proc.Process, n.killed = nil, false
	return false
}

func bySignal(err error) bool {
	exit, ok := errors.AsType[*exec.ExitError](err)
	return ok && !exit.Exited()
}

// Running reports whether the node has a process, which may be paused.
func (n *Node) Running() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.running()
}

// Crashes returns the failed exits so far that the testbed did not cause.
// Status 0, with which a removed member leaves, is none.
func (n *Node) Crashes() []error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.running()
	return slices.Clone(n.crashes)
}

// Start starts the node unless it runs. It does not wait for it to be ready.
func (n *Node) Start() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.running() {
		return nil
	}
	return n.proc.Start()
}

// Ready waits until the node's /readyz answers 200, and fails if the node ends.
func (n *Node) Ready(ctx context.Context) error {
	n.mu.Lock()
	running, proc := n.running(), n.proc
	n.mu.Unlock()
	if !running {
		return fmt.Errorf("%s is not running; see %s", n.Name, n.Log)
	}
	return proc.Ready(ctx)
}

// Kill sends SIGKILL, if the node runs, and waits for it to end.
func (n *Node) Kill() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.kill()
}

func (n *Node) kill() error {
	if !n.running() {
		return nil
	}
	n.killed = true
	return n.proc.Kill()
}

// Terminate sends SIGTERM, if the node runs, and fails unless it exits cleanly.
func (n *Node) Terminate() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.running() {
		return nil
	}
	return errors.Join(n.proc.Signal(syscall.SIGCONT), n.proc.Terminate())
}

// Pause sends SIGSTOP, if the node runs.
func (n *Node) Pause() error { return n.signal(syscall.SIGSTOP) }

// Resume sends SIGCONT, if the node runs.
func (n *Node) Resume() error { return n.signal(syscall.SIGCONT) }

func (n *Node) signal(sig os.Signal) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.running() {
		return nil
	}
	return n.proc.Signal(sig)
}

// RSS returns the node's resident memory in bytes. It fails if the node is not
// running, or the system has no /proc.
func (n *Node) RSS() (uint64, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !n.running() {
		return 0, fmt.Errorf("%s is not running", n.Name)
	}
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", n.proc.Pid()))
	if err != nil {
		return 0, err
	}
	var size, resident uint64
	_, err = fmt.Sscan(string(statm), &size, &resident)
	return resident * uint64(os.Getpagesize()), err
}

// Wipe kills the node and empties its directory, so that it starts as a new one.
func (n *Node) Wipe() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.kill(); err != nil {
		return err
	}
	return n.disk.wipe()
}

// FillDisk takes all the free space of the node's disk. What the node frees
// afterwards is its own again, until the next call.
func (n *Node) FillDisk() error {
	if err := n.bed.lacks[FullDisk]; err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.disk.fill()
}

// FreeDisk gives back what FillDisk took.
func (n *Node) FreeDisk() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.disk.free()
}

// Delay holds up data for d to 2d, in each direction, on the connections that
// peers and clients open to the node. To slow a leader's appends, delay its
// followers.
func (n *Node) Delay(d time.Duration) {
	n.clients.delay.Store(int64(d))
	n.peers.delay.Store(int64(d))
}

// DropReplies lets the requests of clients arrive and makes the answers vanish.
// A connection that has lost one is cut soon after.
func (n *Node) DropReplies() { n.clients.dropping.Store(true) }

// Mend ends Delay and DropReplies.
func (n *Node) Mend() {
	n.Delay(0)
	n.clients.dropping.Store(false)
}

// Delayed returns how many bytes Delay has held up since the bed started.
func (n *Node) Delayed() uint64 { return n.clients.delayed.Load() + n.peers.delayed.Load() }

// DroppedReplies returns how many bytes DropReplies has discarded since the bed started.
func (n *Node) DroppedReplies() uint64 { return n.clients.dropped.Load() }

// close copes with a node that was only partly built.
func (n *Node) close() error {
	err := n.Kill()
	for _, p := range []*proxy{n.clients, n.peers} {
		if p != nil {
			p.close()
		}
	}
	if n.disk != nil {
		err = errors.Join(err, n.disk.close())
	}
	return err
}
