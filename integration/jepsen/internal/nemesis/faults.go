// Package nemesis makes the faults of a run. Each fault undoes itself, and
// looks for evidence that it took hold, so that a run which hurt nothing cannot
// pass for one that the store survived.
//
// The seed decides the order of the faults, their lengths and their targets.
// Who leads, and how long recovery takes, is up to the cluster.
package nemesis

import (
	"context"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
)

// track groups the faults that would undo one another if they overlapped.
type track int

const (
	machines track = iota // processes, disks and members
	network
	ranges
	horizons
	tracks
)

// Fault is one kind of fault.
type Fault struct {
	Name string
	// Flags are what the nodes must be started with.
	Flags []string
	// Spares is how many nodes it needs beside the members.
	Spares int

	track track
	needs []testbed.Ability
	// strike makes the fault, holds it and undoes it.
	strike func(*turn, context.Context) error
}

// Faults returns every kind of fault.
func Faults() []Fault {
	filtering := []testbed.Ability{testbed.Partitions}
	return []Fault{
		{Name: "kill-one", track: machines, strike: (*turn).killOne},
		{Name: "kill-majority", track: machines, strike: (*turn).killMajority},
		{Name: "kill-all", track: machines, strike: (*turn).killAll},
		{Name: "pause", track: machines, strike: (*turn).pause},
		{Name: "rolling-restart", track: machines, strike: (*turn).restartInTurn},
		{Name: "partition", track: network, strike: (*turn).partition, needs: filtering},
		{Name: "one-way", track: network, strike: (*turn).oneWay, needs: filtering},
		{Name: "bridge", track: network, strike: (*turn).bridge, needs: filtering},
		{Name: "delay", track: network, strike: (*turn).delay},
		{Name: "drop-replies", track: network, strike: (*turn).dropReplies},
		{Name: "add-member", track: machines, strike: (*turn).addMember, Spares: 1},
		{Name: "remove-member", track: machines, strike: (*turn).removeMember},
		{Name: "wipe", track: machines, strike: (*turn).wipe},
		{Name: "reshape", track: ranges, strike: (*turn).reshape},
		{Name: "trim", track: horizons, strike: (*turn).trim, Flags: []string{"--history", shortHistory.String()}},
		{Name: "short-log", track: machines, strike: (*turn).outrunLog, Flags: []string{"--raft-log-size", shortLog}},
		{Name: "full-disk", track: machines, strike: (*turn).fillDisk, needs: []testbed.Ability{testbed.FullDisk}},
		{Name: "power-cut", track: machines, strike: (*turn).cutPower, needs: []testbed.Ability{testbed.PowerCut}},
	}
}

// Obstacle says why the fault cannot be made on bed, or returns "".
func (f Fault) Obstacle(bed *testbed.Bed) string {
	for _, ability := range f.needs {
		if why := bed.Lacks(ability); why != "" {
			return why
		}
	}
	return ""
}
