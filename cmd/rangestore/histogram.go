package main

import (
	"math"
	"sync/atomic"
	"time"
)

// bucketGrowth is the ratio between the bounds of a bucket.
const bucketGrowth = 1.01

// histogram counts durations from a microsecond to two hours, to within 1%, in
// memory that does not grow with their number.
type histogram struct {
	buckets [2300]atomic.Uint64
}

func (h *histogram) add(d time.Duration) {
	i := int(math.Log(float64(max(d.Microseconds(), 1))) / math.Log(bucketGrowth))
	h.buckets[min(i, len(h.buckets)-1)].Add(1)
}

func (h *histogram) count() uint64 {
	var n uint64
	for i := range h.buckets {
		n += h.buckets[i].Load()
	}
	return n
}

// milliseconds returns the duration that the given share of all did not exceed.
func (h *histogram) milliseconds(share float64) float64 {
	wanted := share * float64(h.count())
	var seen uint64
	for i := range h.buckets {
		if seen += h.buckets[i].Load(); seen > 0 && float64(seen) >= wanted {
			return math.Round(math.Pow(bucketGrowth, float64(i)+0.5)) / 1000
		}
	}
	return 0
}
