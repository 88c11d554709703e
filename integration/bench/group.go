package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	groupName   = "bench"
	groupPrefix = "bench/"

	// tableInterval keeps the reading of a table of 10,000 ranges out of its own result.
	tableInterval = 100 * time.Millisecond
	// quietTime without a write is taken for a group at rest.
	quietTime = time.Second
)

// group is a cluster, and processes that share its ranges through store/owner.
type group struct {
	*router
	cluster *cluster
	client  *client.Client
	options owner.Options
	// data is what the group was loaded with. Its keys serve as ids.
	data      dataset
	dir       string
	instances map[string]*procs.Process
}

// newGroup starts a cluster that holds data, and no instance yet.
func (b *bench) newGroup(ctx context.Context, opts owner.Options, data dataset) (*group, error) {
	opts.Group, opts.Span = groupName, kv.Prefix(groupPrefix)
	c, err := b.startCluster(ctx, b.ours(), nil)
	if err != nil {
		return nil, err
	}
	store, err := dialRangestore(endpoints(c.members))
	if err != nil {
		return nil, err
	}
	b.atEnd(store.Close)
	if err := data.load(ctx, byID{store}); err != nil {
		return nil, err
	}
	g := &group{cluster: c, client: store.client, options: opts, data: data, instances: map[string]*procs.Process{}}
	if g.dir, err = os.MkdirTemp(b.scratch, "instances"); err != nil {
		return nil, err
	}
	if g.router, err = newRouter(g.client); err != nil {
		return nil, err
	}
	b.atEnd(g.close)
	return g, nil
}

// byID loads each item under the key of the id that its own key spells.
type byID struct{ conn }

func (c byID) putAll(ctx context.Context, items []kv.Item) error {
	for i := range items {
		items[i].Key = idKey(items[i].Key)
	}
	return c.conn.putAll(ctx, items)
}

func idKey(id []byte) []byte { return owner.Key(groupPrefix, string(id)) }

func instanceName(i int) string { return fmt.Sprint("i", i+1) }

// start runs an instance, with the directory that it had if it has run before.
func (g *group) start(name string) error {
	config := instanceConfig{Endpoints: endpoints(g.cluster.members), Options: g.options}
	config.Options.Name, config.Options.Dir = name, filepath.Join(g.dir, name)
	argument, err := json.Marshal(config)
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	p, err := procs.Start(config.Options.Dir+".log", self, instanceCommand, string(argument))
	if err == nil {
		g.instances[name] = p
	}
	return err
}

// startAll starts n instances at once, and waits until they share the ranges.
func (g *group) startAll(ctx context.Context, n int) error {
	for i := range n {
		if err := g.start(instanceName(i)); err != nil {
			return err
		}
	}
	return g.awaitBalance(ctx)
}

// end stops an instance by [procs.Process.Kill] or [procs.Process.Terminate].
func (g *group) end(name string, how func(*procs.Process) error) error {
	defer delete(g.instances, name)
	return how(g.instances[name])
}

func (g *group) close() error {
	err := g.router.close()
	for name := range g.instances {
		err = errors.Join(err, g.end(name, (*procs.Process).Kill))
	}
	return err
}

func (g *group) awaitBalance(ctx context.Context) error {
	return awaitEvery(ctx, tableInterval, func(context.Context) error { return g.balanced() })
}

// balanced fails unless the running instances serve every range, in counts within one.
func (g *group) balanced() error {
	counts := map[string]int{}
	for name, p := range g.instances {
		select {
		case <-p.Done():
			return fmt.Errorf("instance %s: %w", name, errors.Join(errEnded, p.Wait()))
		default:
			counts[name] = 0
		}
	}
	var served int
	for _, holder := range g.table.All() {
		if g.instances[holder.Name] != nil {
			counts[holder.Name]++
			served++
		}
	}
	sorted := slices.Sorted(maps.Values(counts))
	if served != g.options.Ranges || sorted[len(sorted)-1]-sorted[0] > 1 {
		return fmt.Errorf("%d of %d ranges are served, by %v", served, g.options.Ranges, counts)
	}
	return nil
}

// awaitRest waits until the group is balanced and has stopped writing.
func (g *group) awaitRest(ctx context.Context) error {
	var lsn uint64
	return awaitEvery(ctx, quietTime, func(ctx context.Context) error {
		status, err := g.client.Status(ctx)
		if err == nil && status.LSN != lsn {
			err = fmt.Errorf("the group still writes: the LSN went from %d to %d", lsn, status.LSN)
		}
		lsn = status.LSN
		return errors.Join(err, g.balanced())
	})
}

// checkCopies fails unless the owners' local copies hold so many keys in all.
func (g *group) checkCopies(ctx context.Context, want int) error {
	var found int
	for _, holder := range g.table.All() {
		keys, err := g.count(ctx, holder.Span.Start)
		if err != nil {
			return err
		}
		found += keys
	}
	if found != want {
		return fmt.Errorf("the owners' copies hold %d keys, not %d", found, want)
	}
	return nil
}

// writeEverywhere puts the first key of each range, through its owner.
func (g *group) writeEverywhere(ctx context.Context) error {
	ranges, err := g.client.Ranges(ctx, g.options.Span)
	if err != nil {
		return err
	}
	if len(ranges) != g.options.Ranges {
		return fmt.Errorf("the group's span has %d ranges, not %d", len(ranges), g.options.Ranges)
	}
	return each(ctx, 4*groupCallers, len(ranges), func(ctx context.Context, i int) error {
		return g.putKey(ctx, ranges[i].Span.Start, nil)
	})
}
