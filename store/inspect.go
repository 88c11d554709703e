package store

import (
	"errors"
	"fmt"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/node"
	"github.com/rangestore/rangestore/store/internal/nodedir"
)

// Inspect returns the manifest of the stopped node whose directory is at path.
// It changes nothing, and refuses a directory that is in use.
func Inspect(path string) (_ kv.Manifest, err error) {
	dir, err := nodedir.Open(path)
	if err != nil {
		return kv.Manifest{}, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	id, timeline := dir.Store()
	if id == "" {
		return kv.Manifest{}, invalid(fmt.Errorf("%s is not the directory of a node that has joined a store", path))
	}
	manifest, err := node.Inspect(path)
	manifest.StoreID, manifest.Timeline = id, timeline
	return manifest, err
}
