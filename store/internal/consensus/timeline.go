package consensus

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/fsm"
	"github.com/rangestore/rangestore/internal/statepb"
)

// A new timeline's state is a snapshot at this index and term, before an empty
// log. Had the log an entry 1, a member that joins would replay it on to an empty
// store; as it is, Raft must send a transfer. Term 1 is that of bootstrapping.
const (
	originIndex = 2
	originTerm  = 2
)

// Origin returns Raft's part in a new timeline whose one voter is id.
func Origin(id string) fsm.Origin {
	alone := raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}}
	return fsm.Origin{RaftIndex: originIndex, RaftTerm: originTerm, Configuration: raft.EncodeConfiguration(alone)}
}

// ResetLog makes the log at path the one that follows an [Origin]. It is not
// atomic, but can be repeated. The caller syncs the directory.
func ResetLog(path string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	l, err := openLog(path, 0, 0, offline{})
	if err != nil {
		return err
	}
	return errors.Join((&votes{log: l}).store(keyCurrentTerm, originTerm, nil), l.close())
}

// ApplyLog applies every entry that a stopped member's log holds beyond its
// state, committed or not, and returns their number.
func ApplyLog(ctx context.Context, path string, machine *fsm.Machine) (uint64, error) {
	return readLog(ctx, path, machine.Meta(), func(entry *raft.Log) (err error) {
		switch entry.Type {
		case raft.LogCommand:
			_, err = machine.Apply(entry.Index, entry.Term, entry.Data)
		case raft.LogConfiguration:
			err = machine.ApplyConfiguration(entry.Index, entry.Term, entry.Data)
		default: // the others are Raft's own
		}
		return err
	})
}

// CheckLog is [ApplyLog] without the applying.
func CheckLog(ctx context.Context, path string, machine *fsm.Machine) (uint64, error) {
	return readLog(ctx, path, machine.Meta(), func(*raft.Log) error { return nil })
}

func readLog(ctx context.Context, path string, after *statepb.Meta, visit func(*raft.Log) error) (entries uint64, err error) {
	l, err := openLog(path, after.RaftIndex, after.RaftTerm, offline{})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	defer func() { err = errors.Join(err, l.close()) }()
	_, last, _ := l.bounds()
	for index := after.RaftIndex + 1; index <= last; index++ {
		var entry raft.Log
		if _, err := l.read(index, &entry); err != nil {
			return 0, fmt.Errorf("%s: %w", path, err)
		}
		if err := errors.Join(visit(&entry), ctx.Err()); err != nil {
			return 0, err
		}
		entries++
	}
	return entries, nil
}

// LastEntry returns where this member's log ends, or its state if that is later.
func (g *Group) LastEntry() (term, index uint64) {
	meta := g.Machine.Meta()
	if last := g.log.lastStored(); last > meta.RaftIndex {
		var entry raft.Log
		// An entry that is damaged or was just overwritten is not one to count on.
		if _, err := g.log.read(last, &entry); err == nil {
			return entry.Term, last
		}
	}
	return meta.RaftTerm, meta.RaftIndex
}

// MembersOf returns the ids of the voters and learners of a state.
func MembersOf(meta *statepb.Meta) []string {
	voters, learners := bySuffrage(raft.DecodeConfiguration(meta.Configuration))
	return append(voters, learners...)
}
