package main

import (
	"context"
	"errors"
	"time"

	"github.com/rangestore/rangestore/store"
)

// timelineFlags are those of the commands that begin a timeline.
type timelineFlags struct {
	Dir  string `required:"" placeholder:"DIR" help:"The node's directory."`
	Base uint64 `placeholder:"LSN" help:"Begin the timeline at this LSN or above. Needed only if a clock was wrong, or an earlier --base was ahead of it."`
}

// Validate is called by kong.
func (f *timelineFlags) Validate() error {
	if f.Dir == "" {
		return errors.New("--dir must name a directory")
	}
	return nil
}

type timelineForm struct {
	StoreID     string `json:"store_id"`
	Timeline    uint64 `json:"timeline"`
	OldTimeline uint64 `json:"old_timeline"`
	OldLSN      uint64 `json:"old_lsn"`
	Replayed    uint64 `json:"replayed"`
}

// reportTimeline prints the result, says what is lost, and what to do next.
func (a *app) reportTimeline(dir string, t store.NewTimeline, lost string) error {
	err := a.report(timelineForm{t.StoreID, t.Timeline, t.OldTimeline, t.OldLSN, t.Replayed},
		"%s is the first node of store %s, timeline %d", shown(dir), shown(t.StoreID), t.Timeline)
	if t.OldLSN != 0 {
		a.notef("kept timeline %d through lsn %d, as of %s", t.OldTimeline, t.OldLSN, t.OldTime.UTC().Format(time.RFC3339))
	}
	a.notef("%s; every session has ended, with its keys and leases", lost)
	a.notef("start this node first, and then the others, with their old directories moved away")
	return err
}

type restoreCmd struct {
	File string `arg:"" help:"A backup."`
	timelineFlags
}

// Help is called by kong.
func (*restoreCmd) Help() string {
	return "DIR must be empty or absent. Serve from it first, and then start the other nodes with empty directories."
}

// Run checks the backup, and makes a node of it.
func (cmd *restoreCmd) Run(ctx context.Context, a *app) error {
	t, err := store.Restore(ctx, cmd.File, cmd.Dir, store.TimelineOptions{Base: cmd.Base, Logger: newLogger(a.stderr, "error", a.JSON)})
	if err != nil {
		return err
	}
	return a.reportTimeline(cmd.Dir, t, "writes after the backup are lost")
}

type recoverCmd struct {
	timelineFlags
}

// Run makes a survivor the first node of a new timeline.
func (cmd *recoverCmd) Run(ctx context.Context, a *app) error {
	t, err := store.Recover(ctx, cmd.Dir, store.TimelineOptions{Base: cmd.Base, Logger: newLogger(a.stderr, "error", a.JSON)})
	if err != nil {
		return err
	}
	return a.reportTimeline(cmd.Dir, t,
		"writes that reached only other members are lost, even acknowledged ones, and writes of unknown outcome may have taken effect")
}
