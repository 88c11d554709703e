package testbed

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// From <linux/fs.h>: _IOR('X', 125, __u32), and the flag that flushes neither
// data nor journal.
const (
	fsIocShutdown      = 0x8004587d
	shutdownNoLogFlush = 2
)

// shutDown makes the file system at root write nothing more to its device.
func shutDown(root string) error {
	f, err := os.Open(root)
	if err != nil {
		return err
	}
	return errors.Join(shutDownOwn(f), f.Close())
}

// shutDownOwn refuses a directory that is no mount point, as after a failed
// mount: the ioctl would stop whichever file system holds it.
func shutDownOwn(root *os.File) error {
	var own, parent unix.Stat_t
	fd := int(root.Fd())
	if err := errors.Join(unix.Fstat(fd, &own), unix.Fstatat(fd, "..", &parent, 0)); err != nil {
		return err
	}
	if own.Dev == parent.Dev {
		return fmt.Errorf("no disk is mounted at %s", root.Name())
	}
	return os.NewSyscallError("FS_IOC_SHUTDOWN", unix.IoctlSetPointerInt(fd, fsIocShutdown, shutdownNoLogFlush))
}

// dirtyBytes returns how much of a file is only in memory, or 0 if it cannot tell.
func dirtyBytes(path string) uint64 {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	var stat unix.Cachestat_t
	if errors.Join(unix.Cachestat(uint(fd), &unix.CachestatRange{}, &stat, 0), unix.Close(fd)) != nil {
		return 0
	}
	return stat.Dirty * uint64(os.Getpagesize())
}

func allocate(f *os.File, offset, size int64) error {
	for {
		if err := unix.Fallocate(int(f.Fd()), 0, offset, size); !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fallocate", err)
		}
	}
}

// mountTmpfs mounts size bytes of memory at dir. Size 0 is no limit.
func mountTmpfs(dir string, size uint64) error {
	return os.NewSyscallError("mounting a tmpfs", unix.Mount("none", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
}

func resizeTmpfs(dir string, size uint64) error {
	return os.NewSyscallError("resizing a tmpfs", unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", size)))
}

// shrinkTmpfs leaves at most room bytes free.
func shrinkTmpfs(dir string, room uint64) error {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	block := uint64(stat.Bsize)
	return resizeTmpfs(dir, (stat.Blocks-stat.Bfree)*block+min(room, stat.Bfree*block))
}

// detach unmounts dir and all below it.
func detach(dir string) error {
	return os.NewSyscallError("unmounting "+dir, unix.Unmount(dir, unix.MNT_DETACH))
}
