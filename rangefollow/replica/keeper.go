package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/rangestore/rangestore/internal/spanset"
	"github.com/rangestore/rangestore/rangefollow"
)

const (
	// gatherTime is how long the keeper lets changes gather before each round.
	gatherTime = 5 * time.Millisecond
	// maxCohorts bounds a set's streams. Further parts wait for a merge.
	maxCohorts = 16
	// maxResumed bounds the cohorts that one round makes of kept holdings. Those
	// with the nearest cursors share one.
	maxResumed = 4
	// A merge costs the parts that are being served a new stream, and a part is
	// waited on most just after it has come. So it is put off until nothing has
	// happened for calmTime. Those that cannot be are mergeInterval apart.
	calmTime      = time.Second
	mergeInterval = 100 * time.Millisecond
	// A cohort joins a merge if it reaches the others within the keeper's
	// patience, which so bounds what they are sent again. That doubles while
	// some cohort does not, so that a busy machine gets there too. At
	// maxPatience they all join.
	minPatience = 10 * time.Millisecond
	maxPatience = 320 * time.Millisecond
)

// keeper is the one goroutine that makes a set's cohorts match its parts. New
// parts start in new cohorts, so that their images hold up nobody else. Cohorts
// that have caught up are merged, and leave the spans of closed parts behind.
type keeper struct {
	*Set
	patience time.Duration
	// stirred is when work was last raised, and merged when a merge was last tried.
	stirred, merged time.Time
}

func newKeeper(s *Set) *keeper { return &keeper{Set: s, patience: minPatience} }

func (k *keeper) run() error {
	var again <-chan time.Time
	for {
		select {
		case <-k.work:
			time.Sleep(gatherTime)
			k.stirred = time.Now()
		case <-again:
		case <-k.life.Done():
			return k.Err()
		}
		for _, step := range []func() error{k.dismiss, k.purge, k.resume, k.fill, k.merge} {
			if err := step(); err != nil {
				return err
			}
		}
		// Parts let go of old editions, once their cohorts can be read.
		k.install(k.cohorts, k.idle)
		if again = nil; k.untidy(k.level()) {
			again = time.After(time.Until(k.nextMerge()))
		}
	}
}

func (k *keeper) wants() spanset.Set {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.wanted()
}

// missing returns the keys of open parts that no cohort follows.
func (k *keeper) missing() spanset.Set {
	missing := k.wants()
	for _, c := range k.cohorts {
		missing = missing.Subtract(c.spans)
	}
	return missing
}

// dismiss stops the cohorts that no part uses.
func (k *keeper) dismiss() error {
	wanted := k.wants()
	return k.regroup(filter(k.cohorts, func(c *cohort) bool { return !c.spans.Meets(wanted) }), nil, nil)
}

// purge deletes what has been forgotten and is no longer followed.
func (k *keeper) purge() error {
	k.mu.RLock()
	erase := k.doomed
	k.mu.RUnlock()
	for _, c := range k.cohorts {
		erase = erase.Subtract(c.spans)
	}
	var next []*holding
	old := filter(k.idle, func(h *holding) bool { return h.spans.Meets(erase) })
	for _, h := range old {
		next = append(next, h.without(erase)...)
	}
	if len(old) > 0 {
		if err := k.depot.replace(old, next, erase); err != nil {
			return err
		}
		k.install(k.cohorts, append(except(k.idle, old), next...))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.doomed = k.doomed.Subtract(erase)
	return nil
}

// resume starts cohorts for the missing keys that are kept.
func (k *keeper) resume() error {
	missing := k.missing()
	kept := filter(k.idle, func(h *holding) bool { return h.filled() && h.spans.Meets(missing) })
	room := min(maxResumed, maxCohorts-len(k.cohorts))
	if len(kept) == 0 || room <= 0 {
		return nil
	}
	slices.SortFunc(kept, byCursor)
	for sources := range slices.Chunk(kept, (len(kept)+room-1)/room) {
		if err := k.regroup(nil, sources, missing); err != nil {
			return err
		}
	}
	return nil
}

// fill starts a cohort for the missing keys that are not kept.
func (k *keeper) fill() error {
	// The new cohort names the store that the others are of, so that a set never
	// holds keys of two.
	var known rangefollow.Cursor
	learn := func(c rangefollow.Cursor) {
		if c.Timeline > known.Timeline {
			known = rangefollow.Cursor{StoreID: c.StoreID, Timeline: c.Timeline}
		}
	}
	missing := k.missing()
	if len(missing) == 0 || len(k.cohorts) >= maxCohorts {
		return nil
	}
	for _, c := range k.cohorts {
		learn(c.shelf.cursor())
	}
	for _, h := range filter(k.idle, (*holding).filled) {
		learn(h.state.Cursor)
		missing = missing.Subtract(h.spans)
	}
	if len(missing) == 0 {
		return nil
	}
	// An unfilled holding is what a crash in mid-image leaves, and has no keys.
	unfilled := filter(k.idle, func(h *holding) bool { return !h.filled() })
	return k.swap(nil, unfilled, nil, &holding{spans: missing, state: state{Cursor: known}})
}

func (k *keeper) level() []*cohort {
	return filter(k.cohorts, func(c *cohort) bool { return c.level.Load() })
}

// untidy reports whether merging cohorts would save a stream or shorten one.
func (k *keeper) untidy(cohorts []*cohort) bool {
	return len(cohorts) > 1 || len(cohorts) == 1 && !k.wants().Covers(cohorts[0].spans...)
}

// nextMerge returns when the next merge is due.
func (k *keeper) nextMerge() time.Time {
	soonest, calm := k.merged.Add(mergeInterval), k.stirred.Add(calmTime)
	if calm.Before(soonest) || len(k.cohorts) >= maxCohorts/2 || k.straddled() {
		return soonest
	}
	return calm
}

// straddled reports whether a part cannot be read until cohorts are merged.
func (k *keeper) straddled() bool {
	var followed spanset.Set
	for _, c := range k.level() {
		followed = followed.Union(c.spans)
	}
	k.mu.RLock()
	defer k.mu.RUnlock()
	for _, p := range k.parts.Scan {
		if p.cohort == nil && followed.Covers(p.span) {
			return true
		}
	}
	return false
}

// merge makes one cohort of those that have caught up.
func (k *keeper) merge() error {
	level := k.level()
	if !k.untidy(level) || time.Now().Before(k.nextMerge()) {
		return nil
	}
	defer func() { k.merged = time.Now() }()
	abreast := k.align(level)
	if len(abreast) < len(level) && k.patience < maxPatience {
		k.patience *= 2
	} else {
		abreast, k.patience = level, minPatience
	}
	if !k.untidy(abreast) {
		return nil
	}
	// That leaves room for parts that were waiting.
	defer k.work.Raise()
	return k.regroup(abreast, nil, k.wants())
}

// align returns those of cohorts that soon reach the foremost. Without it the
// cursor of a quiet one would be up to a second old.
func (k *keeper) align(cohorts []*cohort) []*cohort {
	var foremost uint64
	for _, c := range cohorts {
		foremost = max(foremost, c.shelf.cursor().LSN)
	}
	ctx, cancel := context.WithTimeout(k.life, k.patience)
	defer cancel()
	var waits sync.WaitGroup
	reached := make([]*cohort, len(cohorts))
	for i, c := range cohorts {
		waits.Go(func() {
			if c.follower.WaitFor(ctx, foremost) == nil {
				reached[i] = c
			}
		})
	}
	waits.Wait()
	return filter(reached, func(c *cohort) bool { return c != nil && c.level.Load() })
}

// regroup stops cohorts, and starts one for what they and the idle holdings in
// kept have of wanted. The rest of them is left idle.
func (k *keeper) regroup(cohorts []*cohort, kept []*holding, wanted spanset.Set) error {
	if len(cohorts)+len(kept) == 0 {
		return nil
	}
	for _, c := range cohorts {
		c.stop()
	}
	var (
		old, sources, rest []*holding
		spans              spanset.Set
		err                error
	)
	for _, c := range cohorts {
		err = errors.Join(err, c.wait())
		old = append(old, c.holding)
	}
	if err != nil {
		return err
	}
	old = append(old, kept...)
	for i, h := range old {
		left := h.without(wanted)
		if taken := h.spans.Intersect(wanted); len(taken) > 0 {
			source := *h
			if i < len(cohorts) && len(left) > 0 {
				// A position does not say which keys it is about, and those of ranges that
				// are no longer followed would pile up. The first mark restores the others.
				source.positions, left[0].positions = nil, nil
			}
			sources, spans = append(sources, &source), spans.Union(taken)
		}
		rest = append(rest, left...)
	}
	if len(sources) == 0 {
		return k.swap(cohorts, old, rest, nil)
	}
	return k.swap(cohorts, old, rest, combine(sources, spans))
}

// swap replaces the holdings in old, among them those of the stopped cohorts,
// with the idle ones in rest and, unless that is nil, a cohort for followed.
func (k *keeper) swap(stopped []*cohort, old, rest []*holding, followed *holding) error {
	next, cohorts := rest, except(k.cohorts, stopped)
	if followed != nil {
		next = append(slices.Clip(rest), followed)
	}
	if err := k.depot.replace(old, next, nil); err != nil {
		return err
	}
	if followed != nil {
		c, err := k.startCohort(followed)
		if err != nil {
			return err
		}
		cohorts = append(cohorts, c)
	}
	k.install(cohorts, append(except(k.idle, old), rest...))
	for _, c := range stopped {
		c.shelf.retire()
	}
	return nil
}

// filter returns a new slice of the elements that pass.
func filter[T any](all []T, pass func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return !pass(v) })
}

func except[T comparable](all, unwanted []T) []T {
	return filter(all, func(v T) bool { return !slices.Contains(unwanted, v) })
}
