package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
)

// zipfExponent is YCSB's. [rand.Zipf] takes only exponents above 1.
const zipfExponent = 0.99

// mixed reads or overwrites, with even odds, keys of which a few are hot.
func mixed(ctx context.Context, b *bench, r *report) error {
	d := b.standardData()
	c, err := b.newContest(ctx, etcd{}, d)
	if err != nil {
		return err
	}
	keys := newZipfian(d.keys)
	run := func(ctx context.Context, c conn, seed uint64) (measurement, error) {
		if err := c.own(ctx, d.parts(leasedRanges)); err != nil {
			return measurement{}, err
		}
		return b.drive(ctx, manyCallers, seed, func(ctx context.Context, random *rand.Rand) error {
			i := keys.draw(random)
			if random.IntN(2) == 0 {
				return d.whole(c.get(ctx, d.key(i)))
			}
			return c.put(ctx, d.key(i), d.value(i, random.Uint64()))
		})
	}
	outcomes, err := c.play(ctx, r, workload{fmt.Sprintf("half reads and half writes, %d at once", manyCallers), "calls/s", run})
	if err != nil {
		return err
	}
	r.timesEtcd(outcomes[0].rate, 4)
	return nil
}

// zipfian draws indices by Zipf's law, with the popular ones scattered.
type zipfian struct {
	// Both are by rank: the sum of the weights so far, and the index.
	weights []float64
	indices []int
}

func newZipfian(n int) zipfian {
	z := zipfian{indices: rand.New(rand.NewPCG(0, 0)).Perm(n)}
	var sum float64
	for rank := range n {
		sum += math.Pow(float64(rank+1), -zipfExponent)
		z.weights = append(z.weights, sum)
	}
	return z
}

func (z zipfian) draw(random *rand.Rand) int {
	rank, _ := slices.BinarySearch(z.weights, random.Float64()*z.weights[len(z.weights)-1])
	return z.indices[rank]
}
