package consensus

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/rangestore/rangestore/kv"
)

func openBolt(path string, options bbolt.Options) (bolt *raftboltdb.BoltStore, err error) {
	options.Timeout = time.Second // or it waits for the file's lock for ever
	err = guarded(func() (err error) {
		bolt, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options, MsgpackUseNewTimeFormat: true})
		return err
	})
	return bolt, err
}

// LastIndex returns the index of the last entry in a stopped member's log, and
// changes nothing.
func LastIndex(path string) (index uint64, err error) {
	bolt, err := openBolt(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return 0, err
	}
	err = guarded(func() (err error) {
		index, err = bolt.LastIndex()
		return err
	})
	return index, errors.Join(err, bolt.Close())
}

// guarded turns the panics and memory faults with which bolt meets a damaged
// file into errors.
func guarded(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: the Raft log cannot be read: %v", kv.ErrDamaged, cause)
		}
	}()
	return f()
}
