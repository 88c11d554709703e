package node

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

// Stopped is the state and the log of a member that is not running, on their way
// to a new timeline.
type Stopped struct {
	*fsm.Machine
	dir string
}

// WithStopped opens the state in dir, which the caller has locked, for use.
func WithStopped(dir string, log hclog.Logger, use func(Stopped) error) error {
	machine, err := fsm.Open(hidden.Key{}, statePath(dir), log.Named("state"))
	if err != nil {
		return err
	}
	return errors.Join(use(Stopped{machine, dir}), machine.Close())
}

// CheckLog reads the entries that ApplyLog would apply, and refuses a member
// that has nothing to recover.
func (s Stopped) CheckLog(ctx context.Context) error {
	entries, err := consensus.CheckLog(ctx, logPath(s.dir), s.Machine)
	if err == nil && entries == 0 && s.Meta().RaftIndex == 0 {
		return fmt.Errorf("%w: the node in %s joined its store but never received any of it", kv.ErrInvalid, s.dir)
	}
	return err
}

// ApplyLog applies all that the log holds, committed or not, and returns how
// many entries that was.
func (s Stopped) ApplyLog(ctx context.Context) (uint64, error) {
	return consensus.ApplyLog(ctx, logPath(s.dir), s.Machine)
}

// BeginTimeline makes the state that of a cluster whose one voter is id.
// ResetLog must follow.
func (s Stopped) BeginTimeline(id, storeID string, floor uint64) error {
	origin := consensus.Origin(id)
	origin.StoreID, origin.Floor = storeID, floor
	return s.Machine.BeginTimeline(origin)
}

// ResetLog replaces the log and the votes with those that a timeline begins with.
func (s Stopped) ResetLog() error { return consensus.ResetLog(logPath(s.dir)) }
