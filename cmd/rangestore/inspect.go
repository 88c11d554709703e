package main

import (
	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/store"
)

type inspectCmd struct {
	Path string `arg:"" help:"A backup, or the directory of a stopped node."`
}

// Run prints the manifest.
func (cmd *inspectCmd) Run(a *app) error {
	m, err := store.Inspect(cmd.Path)
	if err != nil {
		return err
	}
	err = a.report(jsonform.ManifestOf(m), "store %s, timeline %d, lsn %d, log index %d", shown(m.StoreID), m.Timeline, m.LSN, m.RaftIndex)
	if err != nil || a.JSON {
		return err
	}
	if m.Unapplied > 0 {
		a.notef("the log has %d later entries, which the node replays when it starts", m.Unapplied)
	}
	return printTable(a.stdout, rangeRows(m.Ranges))
}
