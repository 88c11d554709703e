package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/rangestore/rangestore/kv"
)

const (
	// logCacheSize bounds the newest entries, which are kept in memory for
	// replication and for followers to apply. Raft's own cache counts entries.
	logCacheSize = 8 << 20
	// entryOverhead is about what bolt stores beside an entry's data.
	entryOverhead = 128
	// deleteChunk bounds one deletion, behind which appends must wait.
	deleteChunk = 2048
)

// logStore is Raft's log in bolt. Each entry is stored with a trailer, in the
// Extensions field that nothing else uses: the log's running size through that
// entry, so that sizes need no scan, and a checksum, which bolt lacks.
type logStore struct {
	bolt *raftboltdb.BoltStore
	keeper

	// deleting is held while entries are removed.
	deleting sync.Mutex
	// ghost is 0 but for a moment after an install; see stale_log.go.
	ghost atomic.Uint64
	// background is nil until this member first leads; see ahead.go.
	background atomic.Pointer[backgroundAppend]

	mu sync.Mutex
	// The log is the entries from first to last, or empty if both are 0. Bolt
	// may hold more while they are being deleted, and fewer only by background.
	first, last uint64
	// start and end are the running size before first and after last.
	start, end int64
	recent     []*raft.Log // ends at last
	recentSize int64
}

var _ raft.LogStore = (*logStore)(nil)

// keeper is what the log needs of its member.
type keeper interface {
	// writeLog runs a write to bolt.
	writeLog(write func() error) error
	// abort stops the member, for an error that Raft must not see.
	abort(err error) error
	// replicating reports whether entries are now stored in order to be sent to
	// peers, and cannot commit without one.
	replicating() bool
}

// openLog opens the log of a state machine that has applied through an index
// of some term.
func openLog(path string, applied, term uint64, keeper keeper) (*logStore, error) {
	l := &logStore{keeper: keeper}
	var err error
	// The free list is synced. Otherwise bolt rebuilds it at each start, on a
	// goroutine of its own, where the panic at a damaged page cannot be caught.
	if l.bolt, err = openBolt(path, bbolt.Options{InitialMmapSize: 1 << 30}); err != nil {
		return nil, err
	}
	if err := guarded(func() error { return l.recover(applied, term) }); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *logStore) recover(applied, term uint64) (err error) {
	if l.first, err = l.bolt.FirstIndex(); err != nil {
		return err
	}
	if l.last, err = l.bolt.LastIndex(); err != nil {
		return err
	}
	if l.first > applied+1 {
		return fmt.Errorf("%w: the log begins at entry %d, and the state has applied only %d", kv.ErrDamaged, l.first, applied)
	}
	if l.last > 0 {
		if l.start, _, err = l.extent(l.first); err != nil {
			return err
		}
		if _, l.end, err = l.extent(l.last); err != nil {
			return err
		}
	}
	if err := (&votes{log: l}).recover(applied); err != nil {
		return err
	}
	_, err = l.dropIfStale(applied, term) // an install may have crashed before it did
	return err
}

func (l *logStore) close() error {
	_ = l.awaitStored(math.MaxUint64) // its failure has stopped the member
	return l.bolt.Close()
}

func (l *logStore) bounds() (first, last uint64, size int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.last, l.end - l.start
}

func (l *logStore) FirstIndex() (uint64, error) {
	first, _, _ := l.bounds()
	return first, nil
}

func (l *logStore) LastIndex() (uint64, error) {
	_, last, _ := l.bounds()
	return last, nil
}

// GetLog returns raft.ErrLogNotFound unwrapped, because Raft compares with ==.
func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	if l.isGhost(index) {
		*entry = raft.Log{Index: index}
		return nil
	}
	l.mu.Lock()
	back := l.last - index
	cached := index >= l.first && back < uint64(len(l.recent))
	if cached {
		*entry = *l.recent[len(l.recent)-1-int(back)]
	}
	l.mu.Unlock()
	if cached {
		return nil
	}
	_, err := l.read(index, entry)
	if first, last, _ := l.bounds(); index < first || index > last || last == 0 {
		return raft.ErrLogNotFound
	}
	if err != nil {
		return l.abort(err)
	}
	return nil
}

// read returns an entry from disk, with the running size after it.
func (l *logStore) read(index uint64, entry *raft.Log) (end int64, err error) {
	if err := l.awaitStored(index); err != nil {
		return 0, err
	}
	if err := guarded(func() error { return l.bolt.GetLog(index, entry) }); err != nil {
		return 0, fmt.Errorf("%w: log entry %d: %w", kv.ErrDamaged, index, err)
	}
	trailer := entry.Extensions
	if len(trailer) >= 8 {
		end = int64(binary.BigEndian.Uint64(trailer))
	}
	if entry.Extensions = nil; entry.Index != index || string(trailer) != string(trailerOf(entry, end)) {
		return 0, fmt.Errorf("%w: log entry %d fails its checksum", kv.ErrDamaged, index)
	}
	return end, nil
}

// extent returns the running size before and after an entry.
func (l *logStore) extent(index uint64) (start, end int64, err error) {
	var entry raft.Log
	end, err = l.read(index, &entry)
	return end - sizeOf(&entry), end, err
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends. Raft calls it, and DeleteRange, from its main loop only.
func (l *logStore) StoreLogs(entries []*raft.Log) error {
	if l.isGhost(entries[0].Index) {
		l.ghost.Store(0)
		return nil
	}
	if err := l.awaitStored(math.MaxUint64); err != nil {
		return l.abort(err)
	}
	l.mu.Lock()
	end := l.end
	l.mu.Unlock()
	stored := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		end += sizeOf(entry)
		stored[i] = new(*entry)
		stored[i].Extensions = trailerOf(entry, end)
	}
	// Raft would carry on after an error, even if it has just truncated the log
	// and so is wrong about where that ends.
	write := func() error { return l.bolt.StoreLogs(stored) }
	if l.replicating() && !slices.ContainsFunc(entries, func(e *raft.Log) bool { return e.Type != raft.LogCommand }) {
		l.appendInBackground(entries[0].Index, write)
	} else if err := l.writeLog(write); err != nil {
		return l.abort(err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.first == 0 {
		l.first = entries[0].Index
	}
	l.last, l.recentSize, l.end = entries[len(entries)-1].Index, l.recentSize+end-l.end, end
	for _, entry := range entries {
		l.recent = append(l.recent, new(*entry))
	}
	for l.recentSize > logCacheSize && len(l.recent) > 1 {
		l.recentSize -= sizeOf(l.recent[0])
		l.recent[0], l.recent = nil, l.recent[1:]
	}
	return nil
}

// DeleteRange removes a suffix that conflicts with the leader's log. Raft asks
// for nothing else, since it is told to keep every trailing entry.
func (l *logStore) DeleteRange(from, _ uint64) error {
	if l.isGhost(from) {
		return nil
	}
	if err := l.deleteFrom(from); err != nil {
		return l.abort(err)
	}
	return nil
}

func (l *logStore) deleteFrom(from uint64) error {
	l.deleting.Lock()
	defer l.deleting.Unlock()
	end, _, err := l.extent(from)
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.last, l.end, l.recent, l.recentSize = from-1, end, nil, 0
	if l.last < l.first {
		l.first, l.last = 0, 0
	}
	l.mu.Unlock()
	return l.writeLog(func() error { return l.bolt.DeleteRange(from, math.MaxUint64) })
}

// deleteThrough removes the oldest entries, which the state machine must not
// need after a crash.
func (l *logStore) deleteThrough(index uint64) error {
	l.deleting.Lock()
	defer l.deleting.Unlock()
	for {
		first, last, _ := l.bounds()
		if first == 0 || first > index {
			return nil
		}
		through := min(index, last, first+deleteChunk-1)
		_, start, err := l.extent(through)
		if err != nil {
			return err
		}
		l.mu.Lock()
		l.first, l.start = through+1, start
		if l.first > l.last {
			l.first, l.last, l.recent, l.recentSize = 0, 0, nil, 0
		}
		l.mu.Unlock()
		// From 0, to take along whatever a failed deletion has left.
		if err := l.writeLog(func() error { return l.bolt.DeleteRange(0, through) }); err != nil {
			return err
		}
	}
}

func sizeOf(entry *raft.Log) int64 { return int64(len(entry.Data)) + entryOverhead }

func trailerOf(entry *raft.Log, end int64) []byte {
	header := make([]byte, 0, 32)
	for _, n := range [...]uint64{uint64(end), entry.Index, entry.Term, uint64(entry.Type)} {
		header = binary.BigEndian.AppendUint64(header, n)
	}
	return binary.BigEndian.AppendUint32(header[:8:8], checksum(header, entry.Data))
}

func checksum(parts ...[]byte) (sum uint32) {
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.MakeTable(crc32.Castagnoli), part)
	}
	return sum
}
