package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

const (
	kilobyte = 1e3
	megabyte = 1e6

	// nodeMemory is the most megabytes that a node may use.
	nodeMemory = 512

	memoryInterval = 100 * time.Millisecond
)

// watchMemory raises peak to the process's RssAnon until the process ends.
func watchMemory(p *procs.Process, peak *atomic.Int64) {
	tick := time.NewTicker(memoryInterval)
	defer tick.Stop()
	for {
		// A process that is ending has no figure. One that never had any is
		// caught by peakMemory.
		if size, err := anonymousMemory(p.Pid()); err == nil && size > peak.Load() {
			peak.Store(size)
		}
		select {
		case <-tick.C:
		case <-p.Done():
			return
		}
	}
}

func anonymousMemory(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "RssAnon:")
	var kibibytes int64
	_, err = fmt.Sscanf(field, "%d kB", &kibibytes)
	return kibibytes << 10, err
}

// cpuTime returns how long a process has run, in user and kernel mode.
func cpuTime(pid int) (time.Duration, error) {
	// The id of a process's CPU clock, as clock_getcpuclockid(3) makes it. The
	// times in /proc come in ticks of 10 ms, too coarse for an idle process.
	const scheduledTime = 2
	var used unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|scheduledTime), &used)
	return time.Duration(used.Nano()), err
}

// cpuTime returns how long the members have run, in all.
func (c *cluster) cpuTime() (total time.Duration, err error) {
	for _, m := range c.members {
		used, failure := cpuTime(m.process.Pid())
		total, err = total+used, errors.Join(err, failure)
	}
	return total, err
}

// peakMemory returns each member's peak so far, in megabytes.
func (c *cluster) peakMemory() (peaks samples, err error) {
	for _, m := range c.members {
		if m.peakMemory.Load() == 0 {
			return nil, fmt.Errorf("/proc shows no RssAnon for %s %s", c.name(), m.name)
		}
		peaks = append(peaks, float64(m.peakMemory.Load())/megabyte)
	}
	return peaks, nil
}

// diskUse returns the megabytes allocated to each member's directory. The
// cluster must be frozen.
func (c *cluster) diskUse() (sizes samples, err error) {
	const blockSize = 512
	for _, m := range c.members {
		var blocks int64
		err := filepath.WalkDir(m.dir, func(path string, _ fs.DirEntry, err error) error {
			var stat syscall.Stat_t
			if err == nil {
				err = syscall.Lstat(path, &stat)
			}
			blocks += stat.Blocks
			return err
		})
		if err != nil {
			return nil, err
		}
		sizes = append(sizes, float64(blocks*blockSize)/megabyte)
	}
	return sizes, nil
}
