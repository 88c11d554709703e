package jsonl

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The directory keeps a record: a copy of the last checkpoint that it published
// from. A store that is restored from a backup has an older one, and what the
// inputs then give again must not be published twice.
//
// Each replica version has its own, so that a deposed copy cannot set it back.
const recordSuffix = ".record"

// record stores state, before any file that it names is published.
func (d directory) record(replicaVersion uint64, state outputState) error {
	path := filepath.Join(d.path, fmt.Sprintf(".%s-%020d%s", d.tag, replicaVersion, recordSuffix))
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(state), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDir(d.path)
}

// catchUp adds to state whatever earlier replica versions have recorded.
func (d directory) catchUp(replicaVersion uint64, state *outputState) error {
	err := d.eachBefore(replicaVersion, func(path string) error {
		if !strings.HasSuffix(path, recordSuffix) {
			return nil
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var recorded outputState
		if err := decode(text, outputKind, &recorded); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for input, position := range recorded.Positions {
			state.Positions[input] = max(state.Positions[input], position)
		}
		state.Staged = append(state.Staged, recorded.Staged...)
		return nil
	})
	slices.SortFunc(state.Staged, func(a, b fileID) int {
		return cmp.Or(cmp.Compare(a.ReplicaVersion, b.ReplicaVersion), cmp.Compare(a.Number, b.Number))
	})
	state.Staged = slices.Compact(state.Staged)
	return err
}
