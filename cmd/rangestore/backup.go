package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/schollz/progressbar/v3"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

type backupCmd struct {
	File  string `arg:"" help:"Where the backup goes. An older file of that name is replaced once the new one is whole."`
	Stale bool   `help:"Copy what the answering member holds, without a quorum."`
}

type backupForm struct {
	StoreID  string `json:"store_id"`
	Timeline uint64 `json:"timeline"`
	LSN      uint64 `json:"lsn"`
	Bytes    int64  `json:"bytes"`
}

// Validate is called by kong.
func (cmd *backupCmd) Validate() error {
	if cmd.File == "" || cmd.File == "-" {
		return errors.New("FILE must name a file")
	}
	return nil
}

// Run streams a backup into the file.
func (cmd *backupCmd) Run(ctx context.Context, a *app) error {
	var (
		manifest kv.Manifest
		size     int64
	)
	bar := newProgress(a.stderr, 1, progressbar.OptionShowBytes(true))
	err := replaceFile(cmd.File, func(w io.Writer) error {
		return a.stream(ctx, func(ctx context.Context, c *client.Client, answered func()) (err error) {
			manifest, err = c.Backup(ctx, w, client.BackupOptions{Stale: cmd.Stale, Progress: func(written, total int64) {
				answered()
				size = written
				bar.setOf(written, total)
			}})
			return err
		})
	})
	bar.clear()
	if errors.Is(err, kv.ErrUnavailable) && size == 0 && !cmd.Stale {
		return fmt.Errorf("%w; if the quorum is lost, --stale copies one member's state", err)
	} else if err != nil {
		return err
	}
	return a.report(backupForm{manifest.StoreID, manifest.Timeline, manifest.LSN, size},
		"%s: %d bytes of store %s, timeline %d, lsn %d", shown(cmd.File), size, shown(manifest.StoreID), manifest.Timeline, manifest.LSN)
}

// replaceFile makes what write writes appear at path once it is whole and synced,
// readable by its owner alone.
func replaceFile(path string, write func(io.Writer) error) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".partial-")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if err = errors.Join(write(f), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
