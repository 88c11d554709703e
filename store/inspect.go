package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

// Inspect returns the manifest of the backup or the stopped node at path. It
// changes nothing, checks a backup to its end, and refuses a directory in use.
func Inspect(path string) (_ kv.Manifest, err error) {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return inspectBackup(path)
	}
	dir, err := nodedir.Open(path)
	if err != nil {
		return kv.Manifest{}, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	if _, recovering := dir.Recovering(); recovering || dir.Restoring() {
		return kv.Manifest{}, invalid(fmt.Errorf("%s holds an unfinished restore or recovery; run that again", path))
	}
	id, timeline := dir.Store()
	if id == "" {
		return kv.Manifest{}, invalid(fmt.Errorf("%s is not the directory of a node that has joined a store", path))
	}
	manifest, err := node.Inspect(path)
	manifest.StoreID, manifest.Timeline = id, timeline
	return manifest, err
}
