// Package workload says what a workload is. Each one lives in a package below
// this, with its checker, and keeps to keys under its own prefix, so that any
// of them can share a cluster.
package workload

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
	"github.com/rangestore/rangestore/store/client"
)

// Workload puts load on a cluster and then judges what it saw. Its methods are
// called once each, in this order. An error from one fails the run.
type Workload interface {
	// Setup writes the starting state, before any fault.
	Setup(ctx context.Context) error
	// Run makes calls until ctx ends, and returns when all have ended. A call
	// that fails is history, not an error.
	Run(ctx context.Context) error
	// Finish makes the final reads, once the cluster has healed.
	Finish(ctx context.Context) error
	// Check judges the history, after the cluster has stopped. If ctx ends
	// first, its findings are [verdict.Unproven].
	Check(ctx context.Context) []verdict.Finding
	// Close stops whatever still runs. It is called even if a step failed.
	Close() error
}

// Env is what a workload is given. Each package has a func New(*Env) Workload.
type Env struct {
	// Name is the workload's name in flags, the history and findings.
	Name string
	Seed uint64
	// Duration is how long Run will last.
	Duration time.Duration
	// RunDir holds the report. The workload keeps its files under RunDir/Name,
	// which exists.
	RunDir string
	// Binary is the rangestore program under test.
	Binary string
	// Endpoints has the client address of every node, spare ones last. Any of
	// them may be down or no member for a while.
	Endpoints []string
	// HTTPAddrs has the HTTP address of each of those nodes.
	HTTPAddrs []string
	// Nodes is how many of the Endpoints start as members.
	Nodes    int
	Recorder *history.Recorder
	Log      *slog.Logger
	// PeakRSS returns the most resident memory, in bytes, that any node has had.
	PeakRSS func() uint64
}

// Prefix returns the start of all the workload's keys.
func (e *Env) Prefix() string { return e.Name + "/" }

// Rand returns the random numbers of one caller.
func (e *Env) Rand(process int) *rand.Rand {
	return rand.New(rand.NewPCG(e.Seed, uint64(process)))
}

// Dial returns a client that moves between all nodes, as a user's would.
func (e *Env) Dial() (*client.Client, error) {
	return client.Dial(client.Options{Endpoints: e.Endpoints})
}

// DialPinned returns a client that knows one node only, and so goes on asking
// a leader that has been cut off.
func (e *Env) DialPinned(process int) (*client.Client, error) {
	return client.Dial(client.Options{Endpoints: []string{e.Endpoints[process%e.Nodes]}})
}
