package node

import (
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/store/internal/metrics"
)

// RegisterMetrics adds the node's metrics to a registry, and returns what takes
// them out again.
func (n *Node) RegisterMetrics(registry prometheus.Registerer) (unregister func(), err error) {
	return metrics.Register(registry, n.cfg.ID, n.counters, n.reading)
}

// reading asks no other member, and works on a node that has stopped.
func (n *Node) reading() metrics.Reading {
	view := n.machine.View()
	defer view.Close()
	voters, learners, _ := n.group.Servers()
	followers, now := n.followers.copies(), time.Now()
	r := metrics.Reading{
		HasLeader: n.HasLeader(), IsLeader: n.group.IsLeader(), Term: n.Term(), LSN: view.Meta().Lsn,
		Voters: len(voters), Learners: len(learners), SilentVoters: n.group.Silent(voters), SilentLearners: n.group.Silent(learners),
		Totals: view.Totals(), HistoryBudget: n.cfg.HistorySize, LogBytes: n.group.LogBytes(), CallsInFlight: n.door.owed.Load(),
		Sessions: n.liveness.count(), Followers: len(followers), DiskProblem: n.group.Problem() != nil,
		FollowerLag: math.NaN(), PipelineLag: math.NaN(), DirBytes: math.NaN(), DiskFree: math.NaN(), DiskSize: math.NaN(),
	}
	if !r.DiskProblem { // or the reading that reports a hanging disk would hang on it
		r.FollowerLag, r.PipelineLag = seconds(view.Lag(followers, now)), seconds(view.PipelineLag(now))
		r.DirBytes = sizeOfFiles(n.cfg.Dir)
	}
	if disk, err := vfs.Default.GetDiskUsage(n.cfg.Dir); err == nil {
		r.DiskFree, r.DiskSize = float64(disk.AvailBytes), float64(disk.TotalBytes)
	}
	return r
}

func seconds(d time.Duration, err error) float64 {
	if err != nil {
		return math.NaN()
	}
	return d.Seconds()
}

// sizeOfFiles passes over files that compactions delete meanwhile. It does not
// ask Pebble, whose answer waits for a write to the manifest.
func sizeOfFiles(dir string) (size float64) {
	// The separator makes the walk follow a dir that is a symbolic link.
	_ = filepath.WalkDir(dir+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size())
			}
		}
		return nil
	})
	return size
}
