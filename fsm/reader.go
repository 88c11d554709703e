package fsm

import (
	"bytes"
	"cmp"
	"fmt"
	"iter"
	"math"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// latest reads the newest version of a key.
const latest = math.MaxUint64

// Stepping over this many old versions costs about as much as one seek.
const stepsBeforeSeek = 8

// reader reads the disk layout through one iterator, so its reads do not nest,
// and the bytes that one returns last until the next.
//
// A storage error makes a read come up empty and is kept in err. That leaves
// returned errors to mean refusals, which must never be confused with it: a
// refusal is an answer, while a storage error stops the node.
type reader struct {
	source pebble.Reader
	iter   *pebble.Iterator // opened at first use
	writes *writeSet        // if source is its batch
	stale  bool             // writes has grown since
	// window, unless empty, has the only LSNs whose versions iter is sure to show.
	window sstable.BlockInterval
	key    []byte
	err    error
}

// open reports whether the iterator is ready to be positioned.
func (r *reader) open() bool { return r.openWithin(sstable.BlockInterval{}) }

func (r *reader) openWithin(window sstable.BlockInterval) bool {
	if r.stale {
		r.fail(r.writes.index())
	}
	if r.err == nil && (r.iter == nil || r.stale || r.window != window) {
		options := &pebble.IterOptions{UseL6Filters: true, PointKeyFilters: filtersFor(window)}
		if r.iter == nil {
			r.iter, r.err = r.source.NewIter(options)
		} else {
			r.iter.SetOptions(options)
		}
		r.stale, r.window = false, window
	}
	return r.err == nil
}

// found passes on the result of positioning the iterator, and notes its error.
func (r *reader) found(valid bool) bool {
	if !valid {
		r.fail(r.iter.Error())
	}
	return valid
}

func (r *reader) fail(err error) { r.err = cmp.Or(r.err, err) }

func (r *reader) value() []byte {
	value, err := r.iter.ValueAndErr()
	r.fail(err)
	return value
}

// close returns the first error that the reader met.
func (r *reader) close() error {
	if r.iter != nil {
		r.fail(r.iter.Close())
		r.iter = nil
	}
	return r.err
}

// entries yields the stored keys and values in span.
func (r *reader) entries(span kv.Span) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for ok := r.open() && r.found(r.iter.SeekGE(span.Start)); ok; ok = r.found(r.iter.Next()) {
			if bytes.Compare(r.iter.Key(), span.End) >= 0 {
				return
			}
			if value := r.value(); r.err != nil || !yield(r.iter.Key(), value) {
				return
			}
		}
	}
}

// load decodes the message under key, and reports whether there is one.
func (r *reader) load(key []byte, into proto.Message) bool {
	return r.open() && r.found(r.iter.SeekPrefixGE(key)) && r.decode(r.value(), into)
}

func (r *reader) decode(data []byte, into proto.Message) bool {
	if err := proto.Unmarshal(data, into); err != nil {
		r.fail(fmt.Errorf("%w: a stored %s does not decode: %w", kv.ErrDamaged, into.ProtoReflect().Descriptor().Name(), err))
	}
	return r.err == nil
}

// version is a key as one LSN left it.
type version struct {
	head
	key, value []byte
}

// item returns a copy of v for a caller.
func (v version) item(keysOnly bool) *kvpb.Item {
	item := &kvpb.Item{
		Key: bytes.Clone(v.key), CreateLsn: v.createLSN, ModLsn: v.modLSN, Version: v.version, Session: v.session,
	}
	if !keysOnly {
		item.Value = bytes.Clone(v.value)
	}
	return item
}

// get returns key as of an LSN.
func (r *reader) get(key []byte, at uint64) version {
	r.open()
	return r.seekVersion(key, at)
}

func (r *reader) seekVersion(key []byte, at uint64) version {
	r.key = appendVersionKey(r.key[:0], key, at)
	if r.err != nil || !r.found(r.iter.SeekPrefixGE(r.key)) {
		return version{key: key}
	}
	return r.current(key)
}

func (r *reader) current(key []byte) version {
	_, lsn := splitVersionKey(r.iter.Key())
	h, value, err := decodeVersion(lsn, r.value())
	r.fail(err)
	return version{head: h, key: key, value: value}
}

// scan yields the keys of span that exist as of an LSN, in order. Their keys
// are the caller's to keep.
func (r *reader) scan(span kv.Span, at uint64) iter.Seq[version] {
	return func(yield func(version) bool) {
		stored := versionSpan(span)
		ok := r.open() && r.found(r.iter.SeekGE(stored.Start))
		for ok && bytes.Compare(r.iter.Key(), stored.End) < 0 {
			prefix, lsn := splitVersionKey(r.iter.Key())
			r.key = append(r.key[:0], prefix...)
			if lsn > at {
				ok = r.advanceTo(appendLSN(r.key, at))
				continue
			}
			if v := r.current(nil); v.exists() {
				if v.key = userKey(prefix); !yield(v) {
					return
				}
			}
			ok = r.err == nil && r.advanceTo(appendLSN(r.key, 0))
		}
	}
}

// advanceTo moves to the first stored key at or after target, which is ahead.
func (r *reader) advanceTo(target []byte) bool {
	for range stepsBeforeSeek {
		if !r.found(r.iter.Next()) {
			return false
		}
		if bytes.Compare(r.iter.Key(), target) >= 0 {
			return true
		}
	}
	return r.found(r.iter.SeekGE(target))
}

// nextRecord returns the LSN of a range's first record after an LSN, or 0.
func (r *reader) nextRecord(rangeID, after uint64) uint64 {
	return r.recordLSN(rangeID, r.open() && r.found(r.iter.SeekGE(stateKey(spaceRecords, rangeID, after+1))))
}

// lastRecord returns the LSN of a range's last record at or before an LSN, or 0.
func (r *reader) lastRecord(rangeID, through uint64) uint64 {
	return r.recordLSN(rangeID, r.open() && r.found(r.iter.SeekLT(stateKey(spaceRecords, rangeID, through+1))))
}

func (r *reader) recordLSN(rangeID uint64, valid bool) uint64 {
	if !valid || r.iter.Key()[0] != spaceRecords || keyNumber(r.iter.Key(), 0) != rangeID {
		return 0
	}
	return keyNumber(r.iter.Key(), 1)
}

// record decodes the record that nextRecord or lastRecord just found.
func (r *reader) record() *statepb.Record {
	record := new(statepb.Record)
	r.decode(r.value(), record)
	return record
}
