package fsm

import (
	"errors"
	"io"

	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
)

// versionOverhead is about what a version takes in a transfer beyond its key and value.
const versionOverhead = 24

// Backup writes the view as a backup. Members at one Raft index write the same bytes.
func (v *View) Backup(w io.Writer) error {
	if _, err := io.WriteString(w, transfer.BackupHeader); err != nil {
		return err
	}
	return v.Transfer(nil, w)
}

// BackupSize guesses how much Backup writes, without reading the disk.
func (v *View) BackupSize() (size int64) {
	for r := range v.ranges.all() {
		var data int64
		if !retired(r) {
			data = r.Bytes + r.Keys*versionOverhead
		}
		size += max(data, historySize(r)) // a recent value counts in both
	}
	return size
}

// CheckBackup reads all of a backup and describes it. If it succeeds, so does
// [Machine.Restore], as far as the backup is concerned.
func CheckBackup(_ hidden.Key, backup io.Reader) (kv.Manifest, error) {
	var a *audit
	meta, err := transfer.ReadBackup(backup, func(frame *statepb.Frame) (err error) {
		if a != nil {
			return a.admit(frame)
		}
		if err := checkVersion("the backup's state", frame.Meta.Version); err != nil {
			return err
		}
		a, err = newAudit(frame, newTable())
		return err
	})
	if err == nil {
		err = a.finish()
	}
	if err != nil {
		return kv.Manifest{}, err
	}
	return (&state{meta: meta, ranges: a.ranges}).manifest(), nil
}

// Restore makes a backup the state of a new machine. [Machine.BeginTimeline]
// must follow.
func (m *Machine) Restore(backup io.Reader) error {
	if err := transfer.SkipBackupHeader(backup); err != nil {
		return err
	}
	received, err := m.Receive(backup)
	if err != nil {
		return err
	}
	return errors.Join(m.Install(received), received.Close())
}
