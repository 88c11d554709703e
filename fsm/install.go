package fsm

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/pebbledb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
)

// Received is a transfer that has been checked and staged on disk, and has
// changed nothing yet. It must be closed.
type Received struct {
	meta  *statepb.Meta
	base  uint64
	stage *pebbledb.Stage
}

// Meta returns the state that installing leads to. It must not be changed.
func (r *Received) Meta() *statepb.Meta { return r.meta }

// Close removes the staged files.
func (r *Received) Close() error { return r.stage.Close() }

// Receive stages what [View.Transfer] wrote, in bounded memory. It may run
// beside Apply. A transfer that was cut or altered gives [kv.ErrDamaged].
func (m *Machine) Receive(in io.Reader) (*Received, error) {
	frames := transfer.NewReader(in)
	first, err := frames.Next()
	if err != nil {
		return nil, err
	}
	if err := checkVersion("the transfer", first.GetMeta().GetVersion()); err != nil {
		return nil, err
	}
	own := newTable()
	if first.GetBaseLsn() != 0 {
		v := m.View()
		v.Close() // only its table is needed
		own = v.ranges
	}
	audit, err := newAudit(first, own)
	if err != nil {
		return nil, err
	}
	stage, err := m.db.NewStage()
	if err != nil {
		return nil, err
	}
	r := &Received{meta: first.Meta, base: first.BaseLsn, stage: stage}
	if err := r.fill(first, frames, audit); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Received) fill(first *statepb.Frame, frames *transfer.Reader, audit *audit) error {
	replaced := manifestSpaces
	if r.base == 0 {
		replaced += string(spaceRecords)
	}
	for _, space := range []byte(replaced) {
		r.stage.Clear(spaceSpan(space).Start, spaceSpan(space).End)
	}
	for _, span := range first.Resets {
		stored := versionSpan(convert.Span(span))
		r.stage.Clear(stored.Start, stored.End)
	}
	for {
		frame, err := frames.Next()
		if err != nil {
			return err
		}
		if frame == nil {
			break
		}
		if err := audit.admit(frame); err != nil {
			// Only the checksum can tell a stale record from a damaged one.
			return cmp.Or(frames.Drain(), err)
		}
		for i, key := range frame.Keys {
			if err := r.stage.Set(key, frame.Values[i]); err != nil {
				return err
			}
		}
	}
	if err := audit.finish(); err != nil {
		return err
	}
	meta, err := proto.Marshal(r.meta)
	if err == nil {
		err = r.stage.Set(stateKey(spaceMeta), meta)
	}
	if err != nil {
		return err
	}
	return r.stage.Seal()
}

// Install makes a received transfer the machine's state, in one durable step.
// If the state has moved in a way that the transfer does not fit, it is refused
// and nothing changes. Any other error also fails the machine.
func (m *Machine) Install(r *Received) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	switch own := m.state.meta; {
	case own.StoreId != "" && (own.StoreId != r.meta.StoreId || own.Timeline != r.meta.Timeline):
		return fmt.Errorf("%w: the transfer is of store %s, timeline %d, and this member of %s, %d",
			kv.ErrWrongStore, r.meta.StoreId, r.meta.Timeline, own.StoreId, own.Timeline)
	case own.Lsn < r.base:
		return fmt.Errorf("%w: the transfer builds on LSN %d, and this member is at %d", kv.ErrInvalid, r.base, own.Lsn)
	case own.RaftIndex > r.meta.RaftIndex || own.Lsn > r.meta.Lsn,
		own.RaftIndex == r.meta.RaftIndex && own.Steps > r.meta.Steps:
		return fmt.Errorf("%w: the transfer is of log index %d, and this member is at %d", kv.ErrInvalid, r.meta.RaftIndex, own.RaftIndex)
	}
	// Commit begins with the same, but a full disk is no reason to fail.
	if err := m.db.Flush(); err != nil {
		return err
	}
	err := r.stage.Commit()
	if err == nil {
		err = m.load()
	}
	if err != nil {
		m.db.Fail(err)
	}
	return err
}
