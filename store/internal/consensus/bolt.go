package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/rangestore/rangestore/kv"
)

func openBolt(path string, options bbolt.Options) (bolt *raftboltdb.BoltStore, err error) {
	if err := checkMetaPages(path); err != nil {
		return nil, err
	}
	options.Timeout = time.Second // or it waits for the file's lock for ever
	err = guarded(func() (err error) {
		bolt, err = raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options, MsgpackUseNewTimeFormat: true})
		return err
	})
	return bolt, err
}

// Offsets in each of bolt's two meta pages, which are in the machine's byte order.
const (
	metaStart    = 16
	metaPageSize = 24
	metaPages    = 56
	metaChecksum = 72
	metaEnd      = 80
)

// checkMetaPages refuses a file that is cut short, or of whose two meta pages
// either is damaged. Bolt would fall back on the other in silence, and so forget
// the last append or vote. A meta fits in a sector, so no crash tears one.
func checkMetaPages(path string) (err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	var pageSize int64
	for page := range int64(2) {
		var meta [metaEnd]byte
		if _, err := file.ReadAt(meta[:], page*pageSize); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		sum := fnv.New64a()
		sum.Write(meta[metaStart:metaChecksum])
		if sum.Sum64() != binary.NativeEndian.Uint64(meta[metaChecksum:]) {
			return fmt.Errorf("%w: meta page %d fails its checksum", kv.ErrDamaged, page)
		}
		pageSize = int64(binary.NativeEndian.Uint32(meta[metaPageSize:]))
		if size := pageSize * int64(binary.NativeEndian.Uint64(meta[metaPages:])); info.Size() < size {
			return fmt.Errorf("%w: the file has %d of its %d bytes", kv.ErrDamaged, info.Size(), size)
		}
	}
	return nil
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

// offline keeps a log that no Raft is running on, so errors can simply be returned.
type offline struct{}

func (offline) writeLog(write func() error) error { return guarded(write) }
func (offline) abort(err error) error             { return err }
func (offline) replicating() bool                 { return false }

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
