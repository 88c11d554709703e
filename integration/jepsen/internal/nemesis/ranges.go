package nemesis

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	// shortHistory is less than a follower may be away for.
	shortHistory    = 2 * time.Second
	reshapeInterval = 50 * time.Millisecond
	// sampleSize is how many keys of a prefix a split chooses from.
	sampleSize = 256
)

// reshape follows each split with a merge somewhere, so the number of ranges
// stays about what the workloads chose.
func (t *turn) reshape(ctx context.Context) error {
	t.describe("split and merged ranges")
	splits, merges := 0, 0
	for began := time.Now(); time.Since(began) < t.length || splits == 0 && time.Since(began) < patience; {
		change, count := t.split, &splits
		if splits > merges {
			change, count = t.merge, &merges
		}
		changed, err := t.withRanges(ctx, change)
		if err != nil {
			return err
		}
		if changed {
			*count++
			t.witness("%d splits and %d merges were acknowledged", splits, merges)
		}
		if !rest(reshapeInterval, t.loadEnded) {
			break
		}
	}
	return nil
}

// withRanges makes one try at act. It takes for a "no" the errors that
// other faults and the workloads' leases bring about.
func (t *turn) withRanges(ctx context.Context, act func(context.Context, []kv.Range) (bool, error)) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*askLimit) // to list, to scan and to change
	defer cancel()
	var done bool
	all, err := t.client.Ranges(ctx, kv.Span{})
	if err == nil {
		done, err = act(ctx, all)
	}
	expected := []error{kv.ErrUnavailable, kv.ErrOutcomeUnknown, kv.ErrLeased, kv.ErrTrimmed, context.DeadlineExceeded}
	if slices.ContainsFunc(expected, func(e error) bool { return errors.Is(err, e) }) {
		return false, nil
	}
	return done, err
}

// split cuts at a key that a workload has written.
func (t *turn) split(ctx context.Context, all []kv.Range) (bool, error) {
	var keys [][]byte
	prefix := kv.Prefix(t.nemesis.Prefixes[t.rand.IntN(len(t.nemesis.Prefixes))])
	for item, err := range t.client.Scan(ctx, prefix, client.KeysOnly(), client.Limit(sampleSize)) {
		if err != nil {
			return false, err
		}
		inside := func(r kv.Range) bool {
			return r.Span.Contains(item.Key) && !slices.Equal(r.Span.Start, item.Key) && t.mayReshape(r)
		}
		if slices.ContainsFunc(all, inside) {
			keys = append(keys, item.Key)
		}
	}
	if len(keys) == 0 {
		return false, nil
	}
	return true, t.client.Split(ctx, keys[t.rand.IntN(len(keys))])
}

func (t *turn) merge(ctx context.Context, all []kv.Range) (bool, error) {
	var boundaries [][]byte
	for i := 1; i < len(all); i++ {
		// A merge would spread a guard over another workload's keys.
		if left, right := all[i-1], all[i]; left.Guarded == right.Guarded && t.mayReshape(left) && t.mayReshape(right) {
			boundaries = append(boundaries, right.Span.Start)
		}
	}
	if len(boundaries) == 0 {
		return false, nil
	}
	err := t.client.Merge(ctx, boundaries[t.rand.IntN(len(boundaries))])
	if errors.Is(err, kv.ErrInvalid) { // a new lease has swallowed the boundary
		return false, nil
	}
	return true, err
}

func (t *turn) mayReshape(r kv.Range) bool {
	return r.Holder == 0 && !slices.ContainsFunc(t.nemesis.Untouched, func(prefix string) bool { return r.Span.Overlaps(kv.Prefix(prefix)) })
}

// trim only watches: the leader trims all the time, since history is short.
func (t *turn) trim(ctx context.Context) error {
	t.describe("history was kept for %v", shortHistory)
	first := map[uint64]uint64{}
	return t.seek(func() error {
		_, err := t.withRanges(ctx, func(_ context.Context, all []kv.Range) (bool, error) {
			for _, r := range all {
				if was, seen := first[r.ID]; !seen {
					first[r.ID] = r.Horizon
				} else if r.Horizon > was {
					t.witness("the horizon of range %d rose from %d to %d", r.ID, was, r.Horizon)
				}
			}
			return true, nil
		})
		return err
	})
}
