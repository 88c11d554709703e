//go:build unix

package nodedir

import (
	"errors"
	"os"
	"syscall"
)

// lock takes a flock on the directory itself. That needs no file in a directory
// that may prove to be someone else's and, unlike a POSIX record lock, also
// keeps out a second Open by this process.
func lock(dir *os.File) error {
	err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errors.New("it is in use by another node")
	}
	return os.NewSyscallError("flock", err)
}

// unlock does not leave the matter to Close, because a child process shares the
// descriptor, and so the lock, between its fork and its exec.
func unlock(dir *os.File) error {
	return os.NewSyscallError("flock", syscall.Flock(int(dir.Fd()), syscall.LOCK_UN))
}
