package store_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/internal/inproc"
)

// meddled is a node whose backups pass a test on their way.
type meddled struct {
	backend.Backend
	meddle func(n int, chunk *kvpb.BackupChunk) error
}

func (m meddled) Backup(ctx context.Context, req *kvpb.BackupRequest, send func(*kvpb.BackupChunk) error) error {
	n := 0
	return m.Backend.Backup(ctx, req, func(chunk *kvpb.BackupChunk) error {
		n++
		if err := m.meddle(n, chunk); err != nil {
			return err
		}
		return send(chunk)
	})
}

func TestBackupIsOneLSNAndIsCheckedAsItArrives(t *testing.T) {
	t.Parallel()
	s := open(t, store.Options{})
	for i := range 8 {
		put(t, s.Client(), fmt.Sprint("k", i), strings.Repeat("v", 512<<10))
	}
	backUpThrough := func(w io.Writer, meddle func(int, *kvpb.BackupChunk) error) (kv.Manifest, error) {
		c := inproc.Client(meddled{hidden.Of(s).Backend, meddle})
		defer func() { must(t, c.Close()) }()
		return c.Backup(within(t, patience), w, client.BackupOptions{})
	}

	var backup bytes.Buffer
	manifest, err := backUpThrough(&backup, func(int, *kvpb.BackupChunk) error {
		put(t, s.Client(), "k7", "written meanwhile")
		return nil
	})
	if err != nil || manifest.LSN != 9 || backup.Len() < 4<<20 || bytes.Contains(backup.Bytes(), []byte("meanwhile")) {
		t.Fatalf("a backup of %d bytes: %+v, %v", backup.Len(), manifest, err)
	}

	const midway = 10
	_, err = backUpThrough(io.Discard, func(n int, chunk *kvpb.BackupChunk) error {
		if n == midway {
			chunk.Data[len(chunk.Data)/2] ^= 1
		}
		return nil
	})
	wantKind(t, err, kv.ErrDamaged, "")
	_, err = backUpThrough(io.Discard, func(n int, _ *kvpb.BackupChunk) error {
		if n == midway {
			return fmt.Errorf("%w: the member went away", kv.ErrUnavailable)
		}
		return nil
	})
	wantKind(t, err, kv.ErrUnavailable, "went away")
}
