package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"iter"
	"math/rand/v2"

	"github.com/rangestore/rangestore/kv"
)

const (
	keySize = 16
	// smallValue is for rates. With bulkValue a key and its value make 1,000 bytes.
	smallValue = 256
	bulkValue  = 1000 - keySize

	// loadBatch is the most operations that etcd allows a transaction by default.
	loadBatch = 128
	loaders   = 16
)

// dataset is a run of consecutive keys. A value is random bytes, seeded by its key
// and a version, so a copy can be checked without keeping another.
type dataset struct {
	first, keys int
	// valueSize is a multiple of 8.
	valueSize int
}

// key returns the i-th key, which is a decimal number.
func (d dataset) key(i int) []byte {
	key := make([]byte, keySize)
	for at, n := keySize-1, d.first+i; at >= 0; at, n = at-1, n/10 {
		key[at] = '0' + byte(n%10)
	}
	return key
}

func (d dataset) value(i int, version uint64) []byte {
	random := rand.NewPCG(uint64(d.first+i), version)
	value := make([]byte, 0, d.valueSize)
	for len(value) < d.valueSize {
		value = binary.LittleEndian.AppendUint64(value, random.Uint64())
	}
	return value
}

func (d dataset) span() kv.Span { return kv.Span{Start: d.key(0), End: d.key(d.keys)} }

func (d dataset) megabytes() float64 { return float64(d.keys*(keySize+d.valueSize)) / megabyte }

func (d dataset) slice(from, to int) dataset { return dataset{d.first + from, to - from, d.valueSize} }

// parts cuts d into n runs of nearly equal length.
func (d dataset) parts(n int) []dataset {
	parts := make([]dataset, n)
	for i := range parts {
		parts[i] = d.slice(i*d.keys/n, (i+1)*d.keys/n)
	}
	return parts
}

// load writes version 0 of every key, in transactions of consecutive keys.
func (d dataset) load(ctx context.Context, c conn) error {
	return each(ctx, loaders, (d.keys+loadBatch-1)/loadBatch, func(ctx context.Context, batch int) error {
		items := make([]kv.Item, 0, loadBatch)
		for i := batch * loadBatch; i < min((batch+1)*loadBatch, d.keys); i++ {
			items = append(items, kv.Item{Key: d.key(i), Value: d.value(i, 0)})
		}
		return c.putAll(ctx, items)
	})
}

// versions holds the version of each key, by index, that is not at version 0.
type versions map[int]uint64

// check fails unless items are exactly the keys of d, at the wanted versions.
func (d dataset) check(items iter.Seq2[kv.Item, error], want versions) error {
	var i int
	for item, err := range items {
		switch {
		case err != nil:
			return err
		case !bytes.Equal(item.Key, d.key(i)):
			return fmt.Errorf("found key %q in the place of %q", item.Key, d.key(i))
		case !bytes.Equal(item.Value, d.value(i, want[i])):
			return fmt.Errorf("key %q does not hold version %d", item.Key, want[i])
		}
		i++
	}
	if i != d.keys {
		return fmt.Errorf("found %d keys, not %d", i, d.keys)
	}
	return nil
}

// checkMember fails unless a member's own copy is right.
func (c *cluster) checkMember(ctx context.Context, m *member, d dataset, want versions) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := c.using([]*member{m}, func(client conn) error { return d.check(client.scan(ctx, d.span(), local), want) })
	if err != nil {
		return fmt.Errorf("checking the data of %s %s: %w", c.name(), m.name, err)
	}
	return nil
}
