package testbed

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// diskSize takes memory only for what is written.
	diskSize = 2 << 30
	// Ballast does take memory on a tmpfs, so that is first shrunk to this much
	// free space, which covers what the node writes meanwhile.
	tmpfsSlack = 16 << 20

	// ext4Options keep the file system from saving what the node did not ask it
	// to: no commit by the clock, and no flush upon a rename. Discard returns the
	// memory of deleted files.
	ext4Options = "loop,noatime,commit=600,noauto_da_alloc,discard"

	// A tool that is being started holds our descriptors for a moment, and with
	// them the mount.
	unmountTries = 500
	unmountPause = 10 * time.Millisecond
)

type diskKind int

const (
	plainDisk diskKind = iota // a directory
	tmpfsDisk                 // can be filled
	ext4Disk                  // can also lose power
)

// disk holds one node's directory.
type disk struct {
	root string
	kind diskKind
}

func newDisk(root string, kind diskKind) (*disk, error) {
	d := &disk{root: root, kind: kind}
	err := os.Mkdir(root, 0o750)
	switch {
	case err != nil:
	case kind == tmpfsDisk:
		err = mountTmpfs(root, diskSize)
	case kind == ext4Disk:
		err = d.format()
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (d *disk) data() string    { return filepath.Join(d.root, "data") }
func (d *disk) ballast() string { return filepath.Join(d.root, "ballast") }
func (d *disk) image() string   { return d.root + ".img" }

func (d *disk) format() error {
	if err := errors.Join(os.WriteFile(d.image(), nil, 0o600), os.Truncate(d.image(), diskSize)); err != nil {
		return err
	}
	// No blocks are reserved, since the nodes run as root and could use them.
	_, err := run("", "mkfs.ext4", "-q", "-m", "0", "-b", "4096", "-N", "16384", "-E", "lazy_itable_init=0,lazy_journal_init=1", d.image())
	if err != nil {
		return err
	}
	return d.mount()
}

// mount uses a loop device that the kernel frees with the mount.
func (d *disk) mount() error {
	_, err := run("", "mount", "--no-mtab", "-t", "ext4", "-o", ext4Options, d.image(), d.root)
	return err
}

// remount drops the page cache of a disk that was shut down, and replays its journal.
func (d *disk) remount() error {
	if err := d.close(); err != nil {
		return err
	}
	return d.mount()
}

func (d *disk) close() (err error) {
	if d.kind == plainDisk {
		return nil
	}
	for range unmountTries {
		if err = syscall.Unmount(d.root, 0); !errors.Is(err, syscall.EBUSY) {
			break
		}
		time.Sleep(unmountPause)
	}
	return os.NewSyscallError("unmounting "+d.root, err)
}

// unsynced returns how many bytes of the files are only in memory. It passes
// over files that the node deletes meanwhile.
func (d *disk) unsynced() (bytes uint64) {
	_ = filepath.WalkDir(d.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			bytes += dirtyBytes(path)
		}
		return nil
	})
	return bytes
}

// fill grows the ballast in ever smaller steps, until not one block is left.
func (d *disk) fill() error {
	if d.kind == tmpfsDisk {
		if err := shrinkTmpfs(d.root, tmpfsSlack); err != nil {
			return err
		}
	}
	f, err := os.OpenFile(d.ballast(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := f.Seek(0, io.SeekEnd)
	for step := int64(diskSize); step >= int64(os.Getpagesize()) && err == nil; {
		if err = allocate(f, size, step); errors.Is(err, syscall.ENOSPC) {
			step, err = step/2, nil
		} else {
			size += step
		}
	}
	return errors.Join(err, f.Close())
}

func (d *disk) free() error {
	if d.kind == tmpfsDisk {
		if err := resizeTmpfs(d.root, diskSize); err != nil {
			return err
		}
	}
	return d.remove(d.ballast())
}

func (d *disk) wipe() error { return d.remove(d.data()) }

// remove deletes for good, so that no power cut brings the files back.
func (d *disk) remove(path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	root, err := os.Open(d.root)
	if err != nil {
		return err
	}
	return errors.Join(root.Sync(), root.Close())
}

// save copies the node's directory, if it has one, over to.
func (d *disk) save(to string) error {
	if _, err := os.Stat(d.data()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	return os.CopyFS(to, os.DirFS(d.data()))
}
