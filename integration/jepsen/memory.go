package main

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
)

const memoryInterval = 100 * time.Millisecond

// watchMemory raises peak to the most that any node holds, until ctx ends.
func watchMemory(ctx context.Context, nodes []*testbed.Node, peak *atomic.Uint64) {
	for workload.Sleep(ctx, memoryInterval) {
		for _, n := range nodes {
			if rss, err := n.RSS(); err == nil { // it may be down
				peak.Store(max(peak.Load(), rss))
			}
		}
	}
}
