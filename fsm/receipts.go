package fsm

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rangestore/rangestore/internal/access"
	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// A receipt is the answer to a command with an idempotency key. Request memory
// cannot hold these: it makes room by forgetting, which is safe only because a
// forgotten id can be told from a new one. A key cannot, so a receipt is kept for
// its whole window, and while there is no room new keys are refused.
//
// Receipts are only on disk, and outlive a timeline along with their writes.
const (
	receiptWindow   = 10 * time.Minute
	maxReceiptsSize = 64 << 20
	// maxExpiredReceipts bounds the work of one entry.
	maxExpiredReceipts = 4096
)

// answerOnce runs a command unless its idempotency key has a receipt.
func (b *batch) answerOnce(req *kvpb.Request, by *access.Principal) *kvpb.Response {
	name := sha256.Sum256(append(binary.BigEndian.AppendUint64(nil, by.Id), req.Idempotency.Key...))
	receipt := new(statepb.Receipt)
	switch found := b.reader.load(receiptKey(name[:]), receipt); {
	case found && !bytes.Equal(receipt.Fingerprint, req.Idempotency.Fingerprint):
		return backend.Failure(backend.ErrKeyReused)
	case found:
		resp := new(kvpb.Response)
		b.reader.decode(receipt.Response, resp)
		resp.Replayed = true
		return resp
	case b.meta.ReceiptsSize >= maxReceiptsSize:
		return backend.Failure(fmt.Errorf("%w: the answers to the idempotency keys of the last %v fill their %d MiB",
			kv.ErrOverloaded, receiptWindow, maxReceiptsSize>>20))
	}

	resp := b.execute(req, by)
	encoded, err := proto.Marshal(resp)
	b.reader.fail(err)
	receipt = &statepb.Receipt{Fingerprint: req.Idempotency.Fingerprint, Response: encoded}
	key, timeKey := receiptKey(name[:]), append(stateKey(spaceReceiptTimes, uint64(b.meta.ReceiptClockUnixMicro)), name[:]...)
	size := int64(len(key) + len(timeKey) + proto.Size(receipt))
	b.store(key, receipt)
	b.store(timeKey, &statepb.ReceiptTime{Size: size})
	if b.meta.ReceiptsSize == 0 {
		b.meta.OldestReceiptUnixMicro = b.meta.ReceiptClockUnixMicro
	}
	b.meta.ReceiptsSize += size
	b.size += size
	return resp
}

func receiptKey(name []byte) []byte { return append(stateKey(spaceReceipts), name...) }

// expireReceipts deletes the oldest of the receipts whose window has passed.
//
// They age by every step forward of the leader's clock. The store's own time would
// not do: after one entry from a clock that was ahead, it stands still.
func (b *batch) expireReceipts(now int64) {
	meta := b.meta
	meta.ReceiptClockUnixMicro += max(0, now-meta.EntryTimeUnixMicro)
	meta.EntryTimeUnixMicro = now
	due := func() bool {
		return meta.ReceiptClockUnixMicro-meta.OldestReceiptUnixMicro > receiptWindow.Microseconds()
	}
	if meta.ReceiptsSize == 0 || !due() {
		return
	}
	var expired [][]byte
	times := spaceSpan(spaceReceiptTimes)
	times.Start = stateKey(spaceReceiptTimes, uint64(meta.OldestReceiptUnixMicro)) // past the tombstones
	for key, data := range b.reader.entries(times) {
		entry := new(statepb.ReceiptTime)
		meta.OldestReceiptUnixMicro = int64(keyNumber(key, 0))
		if !due() || len(expired) == maxExpiredReceipts || !b.reader.decode(data, entry) {
			break
		}
		expired, meta.ReceiptsSize = append(expired, bytes.Clone(key)), meta.ReceiptsSize-entry.Size
	}
	for _, key := range expired {
		b.delete(key)
		b.delete(receiptKey(key[len(key)-sha256.Size:]))
	}
}
