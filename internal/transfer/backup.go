package transfer

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/kv"
)

const (
	backupMagic   = "rangestore backup\n"
	backupVersion = 1

	// BackupHeader begins a backup. A transfer of everything follows, and ends it.
	BackupHeader = backupMagic + string(rune(backupVersion))
)

// SkipBackupHeader checks the header, and leaves r at the transfer.
func SkipBackupHeader(r io.Reader) error {
	var header [len(BackupHeader)]byte
	n, err := io.ReadFull(r, header[:])
	begun := min(n, len(backupMagic))
	switch version := header[len(backupMagic)]; {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case string(header[:begun]) != backupMagic[:begun], err == nil && version == 0:
		return fmt.Errorf("%w: this is not a backup, or its first bytes were altered", kv.ErrDamaged)
	case err != nil:
		return fmt.Errorf("%w: the backup is cut short, at %d bytes", kv.ErrDamaged, n)
	case version > backupVersion:
		return fmt.Errorf("%w: the backup has format version %d, and this build knows up to %d", kv.ErrVersion, version, backupVersion)
	}
	return nil
}

// ReadBackup checks a backup to its very end, in bounded memory, and returns the
// state that it is a copy of. Visit sees each frame before the checksum has
// vouched for it, so its error counts only if the checksum holds.
func ReadBackup(r io.Reader, visit func(*statepb.Frame) error) (*statepb.Meta, error) {
	if err := SkipBackupHeader(r); err != nil {
		return nil, err
	}
	frames := NewReader(r)
	first, err := frames.Next()
	if err != nil {
		return nil, err
	}
	if first.GetMeta().GetStoreId() == "" || first.BaseLsn != 0 {
		return nil, fmt.Errorf("%w: the backup does not begin with the manifest of a whole store", kv.ErrDamaged)
	}
	for frame := first; frame != nil; {
		if err := visit(frame); err != nil {
			return nil, cmp.Or(frames.Drain(), err)
		}
		if frame, err = frames.Next(); err != nil {
			return nil, err
		}
	}
	if _, err := frames.in.ReadByte(); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, fmt.Errorf("%w: the backup has bytes after its end", kv.ErrDamaged))
	}
	return first.Meta, nil
}
