package fsm

import (
	"bytes"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const (
	// maxPrefetched bounds what an entry adds to the head cache ahead of its commands.
	maxPrefetched = 16 << 10
	// Up to prefetchers goroutines read, each at least prefetchShare keys.
	prefetchers   = 4
	prefetchShare = 32
)

// prefetch caches the heads that requests are likely to overwrite. In key order
// the reads share tables and blocks, and side by side they overlap their waits for
// the disk. It must come before the batch's first write, and decides nothing.
func (b *batch) prefetch(requests []*kvpb.Request) {
	var keys [][]byte
	for _, req := range requests {
		for _, op := range req.GetTxn().GetThenOps() {
			writes := op.GetKind() == kvpb.Op_KIND_PUT || op.GetKind() == kvpb.Op_KIND_DELETE
			if writes && len(op.Key) <= kv.MaxKeySize && len(keys) < maxPrefetched && !b.heads.has(op.Key) {
				keys = append(keys, op.Key)
			}
		}
	}
	if len(keys) < prefetchShare {
		return
	}
	slices.SortFunc(keys, bytes.Compare)
	shares := slices.Collect(slices.Chunk(keys, max(prefetchShare, (len(keys)+prefetchers-1)/prefetchers)))
	heads, errs := make([][]head, len(shares)), make([]error, len(shares))
	var reading sync.WaitGroup
	for i, share := range shares {
		reading.Go(func() { heads[i], errs[i] = readHeads(b.stored.source, share) })
	}
	reading.Wait()
	for i, share := range shares {
		b.reader.fail(errs[i])
		for j, key := range share {
			b.heads.set(key, heads[i][j])
		}
	}
}

func readHeads(source pebble.Reader, keys [][]byte) ([]head, error) {
	r, heads := &reader{source: source}, make([]head, len(keys))
	for i, key := range keys {
		heads[i] = r.get(key, latest).head
	}
	return heads, r.close()
}
