package nemesis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

const (
	pollInterval = 100 * time.Millisecond
	// askLimit bounds one question to a cluster in trouble. A member waits a
	// second for its peers before it gives a status.
	askLimit = 3 * time.Second
	// ownPrefix starts the keys that this package writes.
	ownPrefix = "nemesis/"
)

// Cluster is a testbed as an operator sees it. Between rounds, its members are
// the voters and its spares are stopped and empty.
type Cluster struct {
	bed             *testbed.Bed
	members, spares []*testbed.Node
	client          *client.Client
}

// Connect takes the first nodes of bed for the members.
func Connect(bed *testbed.Bed, members int) (*Cluster, error) {
	c, err := client.Dial(client.Options{Endpoints: bed.Endpoints()})
	if err != nil {
		return nil, err
	}
	return &Cluster{bed: bed, members: bed.Nodes()[:members], spares: bed.Nodes()[members:], client: c}, nil
}

// Close leaves the testbed running.
func (c *Cluster) Close() error { return c.client.Close() }

// Heal starts the members that are down, and waits until all are healthy voters.
// Faults undo themselves, so only a crash or a failed round leaves it any work.
func (c *Cluster) Heal(ctx context.Context) error {
	err := each(c.members, func(n *testbed.Node) error {
		if n.Running() {
			return nil
		}
		return n.Start()
	})
	if err != nil {
		return err
	}
	return c.awaitWhole(ctx)
}

func (c *Cluster) awaitWhole(ctx context.Context) error {
	err := c.await(ctx, fmt.Sprintf("%d healthy voters", len(c.members)), c.members, func(s kv.Status) bool {
		return len(s.Members) == len(c.members) && !slices.ContainsFunc(c.members, func(n *testbed.Node) bool {
			return !slices.ContainsFunc(s.Members, func(m kv.Member) bool { return m.Name == n.Name && m.Healthy && votes(m) })
		})
	})
	if err != nil {
		return err
	}
	// A status shows a change of members before it commits. This write follows it in the log.
	_, err = c.client.Put(ctx, []byte(ownPrefix+"whole"), nil)
	return err
}

// await polls until the status is as wanted. It gives up at once if one of the
// needed nodes has ended.
func (c *Cluster) await(ctx context.Context, what string, needed []*testbed.Node, wanted func(kv.Status) bool) error {
	for last := "no member knew a leader"; ; {
		if i := slices.IndexFunc(needed, func(n *testbed.Node) bool { return !n.Running() }); i >= 0 {
			return fmt.Errorf("waiting for %s: %s has exited", what, needed[i].Name)
		}
		if status, err := c.status(ctx); err == nil {
			if wanted(status) {
				return nil
			}
			last = describeMembers(status)
		}
		if !rest(pollInterval, ctx.Done()) {
			return fmt.Errorf("waiting for %s: %w; %s", what, ctx.Err(), last)
		}
	}
}

// status returns the first status that names a leader. It asks all members at
// once, since any of them may hang.
func (c *Cluster) status(ctx context.Context) (kv.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	answers := make(chan kv.Status, len(c.members))
	for _, n := range c.members {
		go func() {
			status, _ := statusOf(ctx, n) // a member that does not answer names no leader
			answers <- status
		}()
	}
	for range c.members {
		if status := <-answers; status.Leader != "" {
			return status, nil
		}
	}
	return kv.Status{}, errors.New("no member knows a leader")
}

// statusOf dials afresh, so that no backoff from an earlier fault delays the answer.
func statusOf(ctx context.Context, n *testbed.Node) (kv.Status, error) {
	c, err := client.Dial(client.Options{Endpoints: []string{n.ClientAddr}})
	if err != nil {
		return kv.Status{}, err
	}
	status, err := c.Status(ctx)
	return status, errors.Join(err, c.Close())
}

func votes(m kv.Member) bool { return m.Role != kv.RoleLearner }

func describeMembers(s kv.Status) string {
	members := make([]string, len(s.Members))
	for i, m := range s.Members {
		members[i] = fmt.Sprintf("%s is a %s at LSN %d (%s)", m.Name, m.Role, m.LSN, cmp.Or(m.Problem, "ok"))
	}
	return strings.Join(members, ", ")
}

// logged counts how often the nodes have logged a message.
func logged(message string, nodes ...*testbed.Node) (count uint64, err error) {
	err = each(nodes, func(n *testbed.Node) error {
		text, err := os.ReadFile(n.Log)
		count += uint64(bytes.Count(text, []byte(message)))
		return err
	})
	return count, err
}
