package consensus

import (
	"errors"
	"sort"
	"time"

	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
)

const (
	compactInterval = wake.Beat
	flushInterval   = 30 * time.Second
	// A log over its size is cut to 1/compactSlack below it.
	compactSlack = 8
	// catchUpAllowance is how far the log may outgrow its size for a member
	// that is answering. Otherwise one that takes longer to install a transfer
	// than the log takes to turn over would need transfers for ever.
	catchUpAllowance = 256 << 20
)

func (g *Group) keepLogShort() {
	for g.tick(compactInterval) {
		// Anything but damage is a full disk, which has been logged and may pass.
		if err := g.compact(); errors.Is(err, kv.ErrDamaged) {
			g.fail(g.aboutLog(err))
		}
	}
}

// keepReplayShort flushes a state machine that is too quiet to fill its memory.
func (g *Group) keepReplayShort() {
	for due := uint64(0); g.sleep(flushInterval); due = g.Machine.Meta().RaftIndex {
		_ = g.makeDurable(due) // the machine reports its own failures
	}
}

func (g *Group) makeDurable(index uint64) error {
	durable, err := g.Machine.DurableIndex()
	if err == nil && durable < index {
		err = g.Machine.Flush()
	}
	return err
}

func (g *Group) compact() error {
	_, _, size := g.log.bounds()
	if size <= g.LogSize {
		return nil
	}
	through, err := g.log.cutFor(g.LogSize-g.LogSize/compactSlack, g.Machine.Meta().RaftIndex)
	if err != nil {
		return err
	}
	if size <= g.LogSize+catchUpAllowance {
		through = min(through, g.peers.oldestNeeded()-1)
	}
	if first, _, _ := g.log.bounds(); through < first {
		return nil
	}
	if err := g.makeDurable(through); err != nil {
		return err
	}
	if err := g.log.deleteThrough(through); err != nil {
		return err
	}
	g.Logger.Debug("cut the log", "through", through)
	return nil
}

// cutFor returns the last entry to delete so that size bytes are left. The last
// applied entry always stays, since an append must name the term before it.
func (l *logStore) cutFor(size int64, applied uint64) (through uint64, err error) {
	l.deleting.Lock()
	defer l.deleting.Unlock()
	l.mu.Lock()
	first, limit, end := l.first, min(l.last, applied), l.end
	l.mu.Unlock()
	if limit <= first {
		return 0, nil
	}
	kept := sort.Search(int(limit-first), func(i int) bool {
		start, _, readErr := l.extent(first + uint64(i))
		err = errors.Join(err, readErr)
		return end-start <= size
	})
	return first + uint64(kept) - 1, err
}
