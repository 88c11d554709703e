package etcdapi

import (
	"time"

	"github.com/rangestore/rangestore/store/server"
)

// The bounds on watches.
const (
	MaxWatchStreams = maxWatchStreams
	WatchReach      = watchReach
)

// WithProgressInterval is [New] with more frequent periodic progress.
func WithProgressInterval(d time.Duration) server.API { return newAPI(d) }
