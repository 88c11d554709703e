package fsm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"hash"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

// Digests hashes what the view holds on disk, part by part. It takes the walk of
// a transfer, so members at one Raft index agree however far each has swept and
// however it caught up. A part with nothing in it has no digest. The walk may be
// served from the cache, so the files are checked first.
func (v *View) Digests(ctx context.Context) ([]*peerpb.Digest, error) {
	if err := v.snapshot.CheckFiles(ctx); err != nil {
		return nil, err
	}
	d := digester{ranges: v.ranges, sums: map[part]hash.Hash{}}
	err := v.read(func(r *reader) {
		for key, value := range r.entries(spaceSpan(spaceMeta)) {
			d.add(key, value)
		}
	})
	if err != nil {
		return nil, err
	}
	err = v.walk(0, func(frame *statepb.Frame) error {
		for i, key := range frame.Keys {
			d.add(key, frame.Values[i])
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	digests := make([]*peerpb.Digest, 0, len(d.sums))
	for p, sum := range d.sums {
		digest := &peerpb.Digest{Part: string(p.kind), RangeId: p.rangeID, Sum: sum.Sum(nil)}
		if r := v.ranges.get(p.rangeID); r != nil {
			digest.Span = convert.SpanPB(spanOf(r))
		}
		digests = append(digests, digest)
	}
	return digests, nil
}

type part struct {
	kind    kv.Part
	rangeID uint64
}

type digester struct {
	ranges table
	sums   map[part]hash.Hash
	// prefix is that of the last version seen, and holder the range of its key.
	prefix []byte
	holder uint64
}

func (d *digester) add(key, value []byte) {
	p := d.partOf(key, value)
	sum := d.sums[p]
	if sum == nil {
		sum = sha256.New()
		d.sums[p] = sum
	}
	for _, field := range [...][]byte{key, value} {
		sum.Write(binary.AppendUvarint(nil, uint64(len(field))))
		sum.Write(field)
	}
}

// partOf must see a key's versions together, newest first.
func (d *digester) partOf(key, value []byte) part {
	switch key[0] {
	case spaceVersions:
		if prefix, _ := splitVersionKey(key); !bytes.Equal(prefix, d.prefix) {
			d.prefix, d.holder = prefix, d.ranges.holding(userKey(prefix)).GetId()
			if len(value) > 0 {
				return part{kv.PartKeys, d.holder}
			}
		}
		return part{kv.PartHistory, d.holder}
	case spaceRecords:
		return part{kv.PartHistory, keyNumber(key, 0)}
	case spaceRanges:
		return part{kv.PartDescriptor, keyNumber(key, 0)}
	case spaceSessions, spaceSessionKeys:
		return part{kind: kv.PartSessions}
	case spaceClients, spaceAnswers, spaceReceipts, spaceReceiptTimes:
		return part{kind: kv.PartRequests}
	case spaceTokens:
		return part{kind: kv.PartTokens}
	}
	return part{kind: kv.PartMeta}
}
