package fsm

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// manifestSpaces are sent whole in every transfer, and replace the receiver's.
// They grow with the number of ranges, sessions, clients and receipts, not with the data.
const manifestSpaces = string(spaceAnswers) + string(spaceClients) + string(spaceRanges) +
	string(spaceReceipts) + string(spaceReceiptTimes) + string(spaceTokens) + string(spaceSessions) + string(spaceSessionKeys)

// Cursor returns what a member tells the leader in order to catch up.
func (v *View) Cursor() *kvpb.Cursor {
	cursor := &kvpb.Cursor{StoreId: v.meta.StoreId, Timeline: v.meta.Timeline, Lsn: v.meta.Lsn}
	for r := range v.ranges.overlapping(kv.Span{}) {
		cursor.Positions = append(cursor.Positions, describePosition(r))
	}
	return cursor
}

// base returns the LSN that a member's transfer can build on. It is 0, and
// everything is sent, unless the member agrees about every range that has not
// moved since.
func (v *View) base(cursor *kvpb.Cursor) uint64 {
	if cursor.GetStoreId() != v.meta.StoreId || cursor.GetTimeline() != v.meta.Timeline || cursor.GetLsn() > v.meta.Lsn {
		return 0
	}
	for _, p := range cursor.GetPositions() {
		r := v.ranges.get(p.GetRangeId())
		if r != nil && r.Lsn <= cursor.GetLsn() && convert.Position(p) != kv.Position(positionOf(r)) {
			return 0
		}
	}
	return cursor.GetLsn()
}

// Transfer writes what turns the state at cursor into this view's, history
// included, for [Machine.Receive]. A nil cursor gets everything. Members at one
// Raft index write the same bytes, however far each has swept.
func (v *View) Transfer(cursor *kvpb.Cursor, w io.Writer) error {
	digest := sha256.New()
	out := io.MultiWriter(w, digest)
	write := func(frame *statepb.Frame) error {
		_, err := protodelim.MarshalTo(out, frame)
		return err
	}
	if err := v.walk(v.base(cursor), write); err != nil {
		return err
	}
	return write(&statepb.Frame{End: digest.Sum(nil)})
}

// walk passes to emit all that the view holds beyond an LSN, in one canonical form.
func (v *View) walk(base uint64, emit func(*statepb.Frame) error) error {
	// Unlike a follower, a member also keeps the retired ranges that no lineage
	// leads to any more, until they are trimmed.
	moved := slices.DeleteFunc(slices.Collect(v.ranges.all()), func(r *statepb.Range) bool { return r.Lsn <= base })
	t := &walker{view: v, gaps: findGaps(kv.Span{}, base, moved), emit: emit}

	t.frame = &statepb.Frame{Meta: v.meta, BaseLsn: base, Resets: convert.Each(t.gaps.spans(), convert.SpanPB)}
	t.flush()
	for _, space := range []byte(manifestSpaces) {
		if space == spaceRanges {
			t.addRanges()
		} else {
			t.copy(spaceSpan(space), func(_, _ []byte) bool { return true })
		}
	}
	for _, gap := range t.gaps {
		t.copy(versionSpan(gap.span), liveVersions(gap.floor))
	}
	t.copyRecords(newTail(moved, base, nil))
	t.flush()
	return t.err
}

// walker gathers entries into frames. After an error it does nothing more.
type walker struct {
	view *View
	gaps gaps
	emit func(*statepb.Frame) error

	frame *statepb.Frame
	size  int
	err   error
}

func (t *walker) add(key, value []byte) {
	t.frame.Keys, t.frame.Values = append(t.frame.Keys, key), append(t.frame.Values, value)
	t.size += len(key) + len(value)
}

func (t *walker) full() bool { return t.size >= pageSize }

func (t *walker) flush() {
	if t.err == nil {
		t.err = t.emit(t.frame)
	}
	t.frame, t.size = new(statepb.Frame), 0
}

// paged calls fill until it has no more to add, with no iterator open while a
// frame is written.
func (t *walker) paged(fill func(index, data *reader) (more bool)) {
	for more := true; more && t.err == nil; {
		t.err = t.view.readBoth(func(index, data *reader) { more = fill(index, data) })
		if t.full() {
			t.flush()
		}
	}
}

// copy adds the entries of a stored span that wanted, called once for each, accepts.
func (t *walker) copy(stored kv.Span, wanted func(key, value []byte) bool) {
	t.paged(func(_, data *reader) bool {
		for key, value := range data.entries(stored) {
			if t.full() {
				stored.Start = bytes.Clone(key)
				return true
			}
			if wanted(key, value) {
				t.add(bytes.Clone(key), bytes.Clone(value))
			}
		}
		return false
	})
}

// addRanges adds the descriptors as a restart would find them.
func (t *walker) addRanges() {
	ranges := newTable()
	t.err = cmp.Or(t.err, t.view.read(func(r *reader) { ranges = readRanges(r, t.view.meta.Lsn) }))
	for r := range ranges.all() {
		if t.full() {
			t.flush()
		}
		encoded, err := proto.Marshal(r)
		t.err = cmp.Or(t.err, err)
		t.add(stateKey(spaceRanges, r.Id), encoded)
	}
}

// liveVersions accepts each key's image at the floor and every version since.
func liveVersions(floor uint64) func(key, value []byte) bool {
	var imaged []byte // the last key whose version at the floor has gone by
	return func(key, value []byte) bool {
		prefix, lsn := splitVersionKey(key)
		if lsn > floor {
			return true
		}
		if bytes.Equal(prefix, imaged) {
			return false
		}
		imaged = append(imaged[:0], prefix...)
		return len(value) > 0
	}
}

// copyRecords adds the tails, with the versions that no image has brought.
func (t *walker) copyRecords(records *tail) {
	var (
		at      upcoming
		changes []*statepb.Change
	)
	t.paged(func(index, data *reader) bool {
		for !t.full() {
			if len(changes) == 0 {
				var record *statepb.Record
				if at, record = records.next(index); record == nil {
					return false
				}
				changes = t.addRecord(at, record, index)
				continue
			}
			c := changes[0]
			changes = changes[1:]
			if _, imaged := t.gaps.holding(c.Key); !imaged {
				var v version
				if !c.Deleted {
					v = data.written(c.Key, at.lsn)
				}
				t.add(appendVersionKey(nil, c.Key, at.lsn), appendVersion(nil, v.head, v.value))
			}
		}
		return true
	})
}

// addRecord adds a record without its dead changes, and returns the others.
func (t *walker) addRecord(at upcoming, record *statepb.Record, index *reader) []*statepb.Change {
	record.Changes = slices.DeleteFunc(record.Changes, func(c *statepb.Change) bool {
		gap, _ := t.gaps.holding(c.Key)
		return at.lsn <= gap.floor
	})
	encoded, err := proto.Marshal(record)
	index.fail(err)
	t.add(stateKey(spaceRecords, at.rng.Id, at.lsn), encoded)
	return record.Changes
}
