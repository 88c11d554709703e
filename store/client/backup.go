package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/transfer"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// BackupOptions configures [Client.Backup].
type BackupOptions struct {
	// Stale copies what the answering member has applied, and needs no quorum.
	// Otherwise the backup holds every write acknowledged before the call.
	Stale bool
	// Progress, if set, is called after each write with the bytes so far, and a
	// guess at the total that is never less.
	Progress func(written, total int64)
}

// Backup writes a copy of the whole store, as of one LSN, to w. It checks the
// bytes as they arrive, and returns their manifest without its ranges.
//
// It tries other members only until the first byte. After an error, whatever
// was written is not a backup.
func (c *Client) Backup(ctx context.Context, w io.Writer, opts BackupOptions) (kv.Manifest, error) {
	var (
		checking sync.WaitGroup
		meta     *statepb.Meta
		checkErr error
	)
	unchecked, toCheck := io.Pipe()
	checking.Go(func() {
		meta, checkErr = transfer.ReadBackup(unchecked, func(*statepb.Frame) error { return nil })
		unchecked.CloseWithError(checkErr)
	})
	err := c.copyBackup(ctx, io.MultiWriter(toCheck, w), opts)
	toCheck.CloseWithError(err)
	checking.Wait()
	if err := cmp.Or(err, checkErr); err != nil {
		return kv.Manifest{}, err
	}
	return kv.Manifest{StoreID: meta.StoreId, Timeline: meta.Timeline, LSN: meta.Lsn, RaftIndex: meta.RaftIndex}, nil
}

func (c *Client) copyBackup(ctx context.Context, w io.Writer, opts BackupOptions) error {
	for r := (retry{client: c}); ; {
		var written int64
		err := c.stream(ctx, func(ctx context.Context, b backend.Backend) error {
			return b.Backup(ctx, &kvpb.BackupRequest{Stale: opts.Stale}, func(chunk *kvpb.BackupChunk) error {
				written += int64(len(chunk.GetData()))
				_, err := w.Write(chunk.GetData())
				if err == nil && opts.Progress != nil {
					opts.Progress(written, max(written, chunk.GetEstimatedSize()))
				}
				return err
			})
		})
		if interrupted := ctx.Err() != nil && errors.Is(err, ctx.Err()); err == nil || written > 0 && !interrupted {
			return err
		}
		if err := r.after(ctx, err); err != nil {
			return err
		}
	}
}
