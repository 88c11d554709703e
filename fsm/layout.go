package fsm

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
)

// formatVersion is the newest disk layout, log entry and behaviour that this
// build knows.
const formatVersion = 1

// The first byte of a Pebble key says what follows. Numbers are big-endian.
// A value is stored once, under its key and LSN, and no data key names a range,
// so a split moves nothing.
const (
	spaceAnswers      = 'a' // client, sequence: statepb.Answers
	spaceClients      = 'c' // client:           statepb.Client
	spaceRanges       = 'd' // range:            statepb.Range
	spaceReceipts     = 'i' // name:             statepb.Receipt
	spaceReceiptTimes = 'j' // time, name:       statepb.ReceiptTime
	spaceTokens       = 'k' // token:            statepb.Token
	spaceMeta         = 'm' //                   statepb.Meta
	spaceRecords      = 'r' // range, LSN:       statepb.Record
	spaceSessions     = 's' // session:          statepb.Session
	spaceSessionKeys  = 't' // session, key:     nothing
	spaceVersions     = 'v' // key, ^LSN:        a version
)

func stateKey(space byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(numbers)), space)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// keyNumber returns the i-th number of a key made by stateKey.
func keyNumber(key []byte, i int) uint64 {
	return binary.BigEndian.Uint64(key[1+8*i:])
}

func spaceSpan(space byte) kv.Span {
	return kv.Span{Start: []byte{space}, End: []byte{space + 1}}
}

// A user's key is stored with each 0x00 as 0x00 0xff, and ends in 0x00 0x01.
// No stored key is then a prefix of another, so plain byte order sorts by key
// first and by LSN, newest first, second.
const (
	escapedZero = "\x00\xff"
	keyEnd      = "\x00\x01"
	lsnSize     = 8
)

func appendKeyPrefix(dst, key []byte) []byte {
	dst = append(dst, spaceVersions)
	for {
		before, after, found := bytes.Cut(key, []byte{0})
		dst = append(dst, before...)
		if !found {
			return append(dst, keyEnd...)
		}
		dst, key = append(dst, escapedZero...), after
	}
}

func appendVersionKey(dst, key []byte, lsn uint64) []byte {
	return appendLSN(appendKeyPrefix(dst, key), lsn)
}

func appendLSN(prefix []byte, lsn uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix, ^lsn)
}

// splitVersionKey returns the prefix that all of a key's versions share, and
// this one's LSN.
func splitVersionKey(stored []byte) (prefix []byte, lsn uint64) {
	n := len(stored) - lsnSize
	return stored[:n], ^binary.BigEndian.Uint64(stored[n:])
}

// userKey undoes appendKeyPrefix, into new memory.
func userKey(prefix []byte) []byte {
	return bytes.ReplaceAll(prefix[1:len(prefix)-len(keyEnd)], []byte(escapedZero), []byte{0})
}

// versionSpan returns the stored keys of every version in span.
func versionSpan(span kv.Span) kv.Span {
	stored := spaceSpan(spaceVersions)
	stored.Start = appendKeyPrefix(nil, span.Start)
	if len(span.End) > 0 {
		stored.End = appendKeyPrefix(nil, span.End)
	}
	return stored
}

// newComparer is byte order, with bloom filters on the key without its LSN.
func newComparer() *pebble.Comparer {
	c := *pebble.DefaultComparer
	c.Name = "rangestore.v1"
	// Pebble also splits the shortened keys in its indexes, and they must sort by
	// prefix as they do by bytes. Counting back from the end fails for those that
	// stop inside an LSN.
	c.Split = func(key []byte) int {
		if len(key) > 0 && key[0] == spaceVersions {
			if n := bytes.Index(key, []byte(keyEnd)); n >= 0 {
				return n + len(keyEnd)
			}
		}
		return len(key)
	}
	c.ImmediateSuccessor = func(dst, prefix []byte) []byte {
		dst = append(dst, prefix...)
		if len(prefix) > len(keyEnd) && prefix[0] == spaceVersions && bytes.HasSuffix(prefix, []byte(keyEnd)) {
			dst[len(dst)-1]++
			return dst
		}
		return append(dst, 0)
	}
	return &c
}

// head describes one version of a key, without its value. The zero head stands
// for a key that is absent.
type head struct {
	modLSN, createLSN, version, session uint64
	size                                int
}

func (h head) exists() bool { return h.version != 0 }

// appendVersion encodes a version. That of a deleted key is empty.
func appendVersion(dst []byte, h head, value []byte) []byte {
	if !h.exists() {
		return dst
	}
	for _, n := range [...]uint64{h.version, h.createLSN, h.session} {
		dst = binary.AppendUvarint(dst, n)
	}
	return append(dst, value...)
}

func decodeVersion(lsn uint64, data []byte) (head, []byte, error) {
	if len(data) == 0 {
		return head{}, nil, nil
	}
	var numbers [3]uint64
	for i := range numbers {
		n, size := binary.Uvarint(data)
		if size <= 0 {
			return head{}, nil, fmt.Errorf("%w: a version at LSN %d does not decode", kv.ErrDamaged, lsn)
		}
		numbers[i], data = n, data[size:]
	}
	return head{modLSN: lsn, version: numbers[0], createLSN: numbers[1], session: numbers[2], size: len(data)}, data, nil
}
