// Package testbed runs real rangestore processes, with the means to hurt them.
//
// Signals, delay and dropped replies need no privilege. Partitions, full disks
// and power cuts need the namespaces that [Isolate] makes; [Bed.Lacks] says
// which of them this machine withholds. The testbed makes no link, rule or
// mount outside those namespaces.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Options describes a cluster.
type Options struct {
	// Binary is the path of the rangestore program.
	Binary string
	// Dir receives the nodes' logs, and their data for as long as the bed lives.
	Dir string
	// Nodes is the number of voters, and Spares that of further nodes, which
	// join when they are started.
	Nodes, Spares int
	// Flags are added to every node's `serve` command.
	Flags []string
	// Unprivileged asks for loopback and plain directories even after [Isolate].
	Unprivileged bool
	// Log hears what the bed is built from. Nil is silent.
	Log *slog.Logger
}

// Ability is a kind of fault that takes privilege.
type Ability int

// The abilities that a bed may lack.
const (
	Partitions Ability = iota
	FullDisk
	PowerCut
	abilities
)

// Bed is a cluster, its network and its disks. Its methods and those of its
// nodes may be called from any goroutine.
type Bed struct {
	dir     string
	scratch string // holds all that Close removes
	mounted bool   // scratch is a tmpfs
	nodes   []*Node
	network *network // nil on loopback
	lacks   [abilities]error
}

// Start returns once the members, named n1, n2 and so on, are ready. The spares
// follow them in name and are not started. Ctx bounds only the wait.
func Start(ctx context.Context, opts Options) (*Bed, error) {
	if opts.Nodes < 1 || opts.Spares < 0 {
		return nil, fmt.Errorf("cannot run %d nodes and %d spares", opts.Nodes, opts.Spares)
	}
	b := &Bed{dir: opts.Dir}
	if err := b.build(opts); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	if opts.Log != nil {
		opts.Log.Debug("built the testbed", "partitions", b.lacks[Partitions] == nil,
			"full-disk", b.lacks[FullDisk] == nil, "power-cut", b.lacks[PowerCut] == nil)
	}
	members := b.nodes[:opts.Nodes]
	for _, n := range members {
		if err := n.Start(); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	for _, n := range members {
		if err := n.Ready(ctx); err != nil {
			return nil, errors.Join(err, b.Close())
		}
	}
	return b, nil
}

func (b *Bed) build(opts Options) (err error) {
	if err := os.MkdirAll(opts.Dir, 0o750); err != nil {
		return err
	}
	if b.scratch, err = os.MkdirTemp(opts.Dir, "scratch-"); err != nil {
		return err
	}
	// `ip` takes a relative path for the name of a namespace.
	if b.scratch, err = filepath.Abs(b.scratch); err != nil {
		return err
	}
	count := opts.Nodes + opts.Spares
	b.probe(opts, count)
	places, err := b.network.places(count)
	if err != nil {
		return err
	}
	for i, place := range places {
		name := fmt.Sprintf("n%d", i+1)
		n := &Node{Name: name, Log: filepath.Join(opts.Dir, name+".log"), bed: b, place: place}
		b.nodes = append(b.nodes, n)
		if n.disk, err = newDisk(filepath.Join(b.scratch, name), b.diskKind()); err != nil {
			return err
		}
		if err := n.listen(); err != nil {
			return err
		}
	}
	var join []string
	for _, n := range b.nodes {
		join = append(join, n.peers.addr())
	}
	for _, n := range b.nodes {
		n.configure(opts.Binary, append([]string{
			"--join", strings.Join(join[:opts.Nodes], ","), "--expect", strconv.Itoa(opts.Nodes),
		}, opts.Flags...))
	}
	return nil
}

// probe finds out what the machine allows by trying it.
func (b *Bed) probe(opts Options, nodes int) {
	err := errNotIsolated
	if opts.Unprivileged {
		err = errors.New("the run was asked to use no privilege")
	}
	if err == nil {
		err = mountTmpfs(b.scratch, 0)
	}
	if err != nil {
		b.lacks = [abilities]error{err, err, err}
		return
	}
	b.mounted = true
	b.network, b.lacks[Partitions] = newNetwork(b.scratch, nodes)
	trial, err := newDisk(filepath.Join(b.scratch, "trial"), ext4Disk)
	if err == nil {
		err = errors.Join(shutDown(trial.root), trial.close())
	}
	if err != nil {
		b.lacks[PowerCut] = fmt.Errorf("no ext4 on a loop device: %w", err)
	}
}

func (b *Bed) diskKind() diskKind {
	switch {
	case b.lacks[PowerCut] == nil:
		return ext4Disk
	case b.lacks[FullDisk] == nil:
		return tmpfsDisk
	}
	return plainDisk
}

// Lacks returns why the bed does not have an ability, or "" if it does.
func (b *Bed) Lacks(a Ability) string {
	if err := b.lacks[a]; err != nil {
		return err.Error()
	}
	return ""
}

// Nodes returns the first members and then the spares.
func (b *Bed) Nodes() []*Node { return slices.Clone(b.nodes) }

// Endpoints returns the client address of every node, spares included.
func (b *Bed) Endpoints() []string {
	endpoints := make([]string, len(b.nodes))
	for i, n := range b.nodes {
		endpoints[i] = n.ClientAddr
	}
	return endpoints
}

// Block drops the packets that from sends on the connections it opens, or has
// opened, to the peer port of to. Connections that to opens go on working in
// both directions, so a clean cut takes two calls. Clients are not affected.
//
// Dropping every packet in one direction would not be one-way: without its
// acknowledgements, TCP stalls in the other direction too.
func (b *Bed) Block(from, to *Node) error {
	if err := b.lacks[Partitions]; err != nil {
		return err
	}
	return b.network.block(from.place.host, to.peers.port())
}

// Heal undoes every Block.
func (b *Bed) Heal() error {
	if b.network == nil {
		return nil
	}
	return b.network.heal()
}

// Dropped returns how many packets Block has dropped since the bed started.
func (b *Bed) Dropped() (packets uint64, err error) {
	if b.network == nil {
		return 0, nil
	}
	return b.network.dropped()
}

// Outage is the evidence of a power cut.
type Outage struct {
	// Killed is the number of nodes that were running.
	Killed int
	// Unsynced is how many bytes of their files, in whole pages, were only in
	// memory just before. It is 0 before Linux 6.5, which cannot tell.
	Unsynced uint64
}

func (o Outage) String() string {
	return fmt.Sprintf("%d running nodes lost power with %d bytes unsynced", o.Killed, o.Unsynced)
}

// CutPower kills the nodes at once and discards what they had not synced.
// [Node.Start] brings one back.
func (b *Bed) CutPower(nodes ...*Node) (Outage, error) {
	var outage Outage
	if err := b.lacks[PowerCut]; err != nil {
		return outage, err
	}
	victims := b.lock(nodes)
	for _, n := range victims {
		defer n.mu.Unlock()
		outage.Unsynced += n.disk.unsynced()
	}
	// SIGKILL comes first: once it is pending, no system call returns to the
	// program, so no node can act on an error from a disk that is shutting down.
	// We do not wait for the deaths, so that a sync in progress can be torn.
	var err error
	for _, n := range victims {
		if n.running() {
			outage.Killed++
			n.killed = true
			err = errors.Join(err, n.proc.Signal(syscall.SIGKILL))
		}
	}
	for _, n := range victims {
		err = errors.Join(err, shutDown(n.disk.root))
	}
	for _, n := range victims {
		err = errors.Join(err, n.kill(), n.disk.remount())
	}
	return outage, err
}

// lock locks each of the nodes once, always in the same order, and returns them.
func (b *Bed) lock(nodes []*Node) []*Node {
	locked := slices.DeleteFunc(b.Nodes(), func(n *Node) bool { return !slices.Contains(nodes, n) })
	for _, n := range locked {
		n.mu.Lock()
	}
	return locked
}

// SaveData kills the nodes and copies their directories, which Close removes,
// to Dir/n1, Dir/n2 and so on.
func (b *Bed) SaveData() error {
	var err error
	for _, n := range b.nodes {
		err = errors.Join(err, n.Kill())
	}
	for _, n := range b.nodes {
		err = errors.Join(err, n.disk.save(filepath.Join(b.dir, n.Name)))
	}
	return err
}

// Close kills the nodes and removes their network and disks. The logs stay.
func (b *Bed) Close() error {
	var err error
	for _, n := range b.nodes {
		err = errors.Join(err, n.close())
	}
	if b.network != nil {
		err = errors.Join(err, b.network.close())
	}
	if b.mounted {
		err = errors.Join(err, detach(b.scratch))
	}
	return errors.Join(err, os.RemoveAll(b.scratch))
}
