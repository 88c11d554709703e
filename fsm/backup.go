package fsm

import (
	"errors"
	"io"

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
func CheckBackup(backup io.Reader) (kv.Manifest, error) {
	s, none := newState(), newTable()
	meta, err := transfer.ReadBackup(backup, func(frame *statepb.Frame) error {
		r := new(reader)
		r.fail(checkVersion("the backup's state", frame.GetMeta().GetVersion()))
		for i, key := range frame.Keys {
			if r.fail(admitEntry(none, key, frame.Values[i])); r.err != nil || key[0] != spaceRanges {
				continue
			}
			if rng := new(statepb.Range); r.decode(frame.Values[i], rng) && !retired(rng) {
				s.ranges.byID.Set(rng.Id, rng)
				s.ranges.byStart.Set(string(rng.Start), rng.Id)
			}
		}
		return r.err
	})
	if err != nil {
		return kv.Manifest{}, err
	}
	s.meta = meta
	return s.manifest(), nil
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
