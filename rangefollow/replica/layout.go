package replica

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
)

// The first byte of each key in the database.
const (
	// tagItem is followed by a user's key. The value is four varints (create
	// LSN, mod LSN, version, session) and the user's value.
	tagItem = 'i'
	// tagPosition is followed by a range id, and holds its position as JSON.
	tagPosition = 'p'
	// tagSpan stands alone and holds the span as JSON. Only the first commit
	// writes it.
	tagSpan = 'h'
	// tagState is followed by the number of a commit, and holds its state as
	// JSON. Each commit deletes that of the one before. So if Pebble ever loses
	// commits from the middle, as it does when its manifest is cut short and its
	// log is not, two states are left or the span is missing.
	tagState = 's'
)

func itemKey(key []byte) []byte {
	return append(append(make([]byte, 0, 1+len(key)), tagItem), key...)
}

func numberedKey(tag byte, n uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{tag}, n)
}

func appendItem(buffer []byte, item kv.Item) []byte {
	for _, n := range [...]uint64{item.CreateLSN, item.ModLSN, item.Version, uint64(item.Session)} {
		buffer = binary.AppendUvarint(buffer, n)
	}
	return append(buffer, item.Value...)
}

// decodeItem returns an item that shares no bytes with its arguments.
func decodeItem(key, stored []byte) (kv.Item, error) {
	item := kv.Item{Key: key}
	for _, field := range [...]*uint64{&item.CreateLSN, &item.ModLSN, &item.Version, (*uint64)(&item.Session)} {
		n, size := binary.Uvarint(stored)
		if size <= 0 {
			return kv.Item{}, fmt.Errorf("%w: the replica's entry for key %.64q is malformed", kv.ErrDamaged, key)
		}
		*field, stored = n, stored[size:]
	}
	item.Value = stored
	return cloneItem(item), nil
}

// walk passes the entries of [start, end) to visit, without their tags, until
// that returns false or an error.
func walk(r pebble.Reader, start, end []byte, visit func(key, value []byte) (bool, error)) (err error) {
	iter, err := r.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	for iter.First(); iter.Valid(); iter.Next() {
		value, err := iter.ValueAndErr()
		if err != nil {
			return err
		}
		if more, err := visit(iter.Key()[1:], value); !more || err != nil {
			return err
		}
	}
	return nil
}

// walkTag passes every entry with the given tag to decode.
func walkTag(r pebble.Reader, tag byte, decode func(key, value []byte) error) error {
	return walk(r, []byte{tag}, []byte{tag + 1}, func(key, value []byte) (bool, error) {
		return true, decode(key, value)
	})
}
