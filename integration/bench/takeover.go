package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	takeoverTTL       = 2 * time.Second
	takeoverInstances = 3
	takeoverRanges    = 6
	// sessionInterval is how often the sessions are listed, to time an expiry.
	sessionInterval = 10 * time.Millisecond
)

// crashes is one kind of crash, with the milliseconds until all that the victim
// owned had taken a write. The time since the kill depends on when the victim last
// renewed its session, and the time since the expiry does not.
type crashes struct {
	name                   string
	ofPlanner              bool
	sinceKill, sinceExpiry samples
}

// takeover kills instances of a loaded group that has standbys.
func takeover(ctx context.Context, b *bench, r *report) error {
	data := dataset{keys: b.scaled(60_000, 1000), valueSize: bulkValue}
	b.progress.Printf("loading %.0f MB", data.megabytes())
	g, err := b.newGroup(ctx, owner.Options{Ranges: takeoverRanges, Standby: true, TTL: takeoverTTL}, data)
	if err != nil {
		return err
	}
	if err := g.startAll(ctx, takeoverInstances); err != nil {
		return err
	}
	kinds := []*crashes{{name: "an owner"}, {name: "the planner", ofPlanner: true}}
	for range b.rounds {
		for _, kind := range kinds {
			b.progress.Print("killing ", kind.name)
			if err := kind.measure(ctx, g); err != nil {
				return err
			}
		}
	}
	r.note("%d instances share %d ranges of %.1f MB, with a TTL of %v.", takeoverInstances, takeoverRanges, data.megabytes()/takeoverRanges, takeoverTTL)
	for _, kind := range kinds {
		r.add(kind.name+" is killed, until its ranges take writes", "ms", kind.sinceKill, nil)
		r.add("of which after its session's end", "ms", kind.sinceExpiry, nil)
		r.atMost("longest takeover from "+kind.name+" in ms", slices.Max(kind.sinceKill), milliseconds(takeoverTTL+time.Second))
		r.atMost("longest part of one after the session's end in ms", slices.Max(kind.sinceExpiry), milliseconds(time.Second))
	}
	// Each range has gained the key that was written to time its takeover.
	return g.checkCopies(ctx, data.keys+takeoverRanges)
}

// measure kills one instance, and starts it again once its ranges are taken over.
func (c *crashes) measure(ctx context.Context, g *group) error {
	if err := g.awaitRest(ctx); err != nil {
		return err
	}
	victim, session, err := g.choose(ctx, c.ofPlanner)
	if err != nil {
		return err
	}
	_, err = g.underLoad(ctx, g.data, func(ctx context.Context) error {
		if err := sleep(ctx, steadyTime); err != nil {
			return err
		}
		killed := time.Now()
		if err := errors.Join(g.end(victim, (*procs.Process).Kill), g.awaitExpiry(ctx, session)); err != nil {
			return err
		}
		expired := time.Now()
		err := g.writeEverywhere(ctx)
		c.sinceKill = append(c.sinceKill, milliseconds(time.Since(killed)))
		c.sinceExpiry = append(c.sinceExpiry, milliseconds(time.Since(expired)))
		return err
	})
	return errors.Join(err, g.start(victim))
}

// choose returns an owner that is the planner, or one that is not.
func (g *group) choose(ctx context.Context, planner bool) (string, kv.SessionID, error) {
	d, err := owner.Describe(ctx, g.client, groupName)
	if err != nil {
		return "", 0, err
	} else if d.Planner == "" {
		return "", 0, errors.New("the group has no planner")
	}
	ranges, err := g.client.Ranges(ctx, g.options.Span)
	if err != nil {
		return "", 0, err
	}
	for _, r := range ranges {
		if holder, ok := g.table.Owner(r.Span.Start); ok && (holder.Name == d.Planner) == planner {
			return holder.Name, r.Holder, nil
		}
	}
	return "", 0, errors.New("no such instance owns a range")
}

func (g *group) awaitExpiry(ctx context.Context, id kv.SessionID) error {
	return awaitEvery(ctx, sessionInterval, func(ctx context.Context) error {
		sessions, err := g.client.Sessions(ctx)
		if slices.ContainsFunc(sessions, func(s kv.Session) bool { return s.ID == id }) {
			return fmt.Errorf("session %d outlives its instance", id)
		}
		return err
	})
}
