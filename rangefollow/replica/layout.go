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
	// tagHolding is followed by the number of one of a set's holdings, and then by
	// that holding's own keys of the three kinds above. Its span is a list.
	tagHolding = 'g'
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

// walk passes the entries of [start, end) to visit, without as many bytes as
// prefix says, until that returns false or an error.
func walk(r pebble.Reader, start, end []byte, prefix int, visit func(key, value []byte) (bool, error)) (err error) {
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
		if more, err := visit(iter.Key()[prefix:], value); !more || err != nil {
			return err
		}
	}
	return nil
}

// walkTag passes every entry under a prefix that ends in a tag to decode.
func walkTag(r pebble.Reader, prefix []byte, decode func(key, value []byte) error) error {
	return walk(r, prefix, kv.Prefix(string(prefix)).End, len(prefix), func(key, value []byte) (bool, error) {
		return true, decode(key, value)
	})
}
