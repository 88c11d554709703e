package node

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

const backupChunkSize = 256 << 10

// Backup implements [backend.Backend].
func (n *Node) Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error {
	if !n.scans.TryAcquire(1) {
		return fmt.Errorf("%w: the member serves %d scans and backups", kv.ErrOverloaded, maxScans)
	}
	defer n.scans.Release(1)
	view, err := n.view(ctx, n.servesLocally(req.GetStale(), 0))
	if err != nil {
		return err
	}
	return stream(ctx, n, view, send, func(send func(*kvpb.BackupChunk) error) error {
		return view.Backup(backupWriter{send, view.BackupSize()})
	})
}

type backupWriter struct {
	send      func(*kvpb.BackupChunk) error
	estimated int64
}

func (w backupWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, backupChunkSize) {
		if err := w.send(&kvpb.BackupChunk{Data: bytes.Clone(chunk), EstimatedSize: w.estimated}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
