package node

import (
	"path/filepath"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

func statePath(dir string) string { return filepath.Join(dir, "state") }

func logPath(dir string) string { return filepath.Join(dir, "raft.db") }

// Inspect describes the stopped node in dir, which the caller has locked.
func Inspect(dir string) (kv.Manifest, error) {
	manifest, err := fsm.ReadManifest(hidden.Key{}, statePath(dir))
	if err != nil {
		return kv.Manifest{}, err
	}
	last, err := consensus.LastIndex(logPath(dir))
	manifest.Unapplied = last - min(last, manifest.RaftIndex)
	return manifest, err
}
