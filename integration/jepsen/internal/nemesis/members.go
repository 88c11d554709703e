package nemesis

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rangestore/rangestore/integration/jepsen/internal/testbed"
	"github.com/rangestore/rangestore/kv"
)

// Each of these faults starts from a whole cluster and destroys the data of one
// voter at a time, which is within what the store promises to survive.

func (t *turn) wipe(ctx context.Context) error {
	victim := t.targets(ctx)[0]
	t.describe("killed %s and emptied its directory", t.names(victim))
	old, err := t.admitted(ctx, victim, votes)
	if err != nil {
		return err
	}
	if err := victim.Wipe(); err != nil {
		return err
	}
	return t.succeed(ctx, victim, old)
}

func (t *turn) removeMember(ctx context.Context) error {
	victim := t.targets(ctx)[0]
	t.describe("removed %s, and later started it empty", t.names(victim))
	old, err := t.remove(ctx, victim)
	if err != nil {
		return err
	}
	t.hold()
	return t.succeed(ctx, victim, old)
}

// succeed starts an empty node, and waits until it has the vote that old had.
func (t *turn) succeed(ctx context.Context, n *testbed.Node, old string) error {
	if err := n.Start(); err != nil {
		return err
	}
	id, err := t.admitted(ctx, n, func(m kv.Member) bool { return m.ID != old && votes(m) })
	if err == nil {
		t.witness("voter %.8s gave way to %.8s", old, id)
	}
	return err
}

// addMember brings a spare in, and removes it again. Half the time it gets a
// member's vote meanwhile.
func (t *turn) addMember(ctx context.Context) error {
	spare, victim, role := t.spares[0], t.targets(ctx)[0], kv.RoleLearner
	t.describe("added %s, and later removed it", spare.Name)
	if err := spare.Start(); err != nil {
		return err
	}
	id, err := t.admitted(ctx, spare, caughtUp)
	if err != nil {
		return err
	}
	if t.rand.IntN(2) == 0 {
		t.hold()
	} else {
		t.describe("added %s in place of %s, and then the reverse", spare.Name, t.names(victim))
		if err := t.swap(ctx, victim, spare); err != nil {
			return err
		}
		role = kv.RoleVoter
	}
	t.witness("%.8s joined, and served as a %s", id, role)
	_, err = t.remove(ctx, spare)
	return err
}

// swap gives a voter's place to a learner, and brings it back as a learner.
func (t *turn) swap(ctx context.Context, voter, learner *testbed.Node) error {
	if _, err := t.remove(ctx, voter); err != nil {
		return err
	}
	if _, err := t.admitted(ctx, learner, votes); err != nil {
		return err
	}
	if err := voter.Start(); err != nil {
		return err
	}
	_, err := t.admitted(ctx, voter, caughtUp)
	return err
}

func caughtUp(m kv.Member) bool { return m.Healthy && m.LogIndex > 0 }

// admitted waits until the node is a member as wanted, and returns its id.
func (t *turn) admitted(ctx context.Context, n *testbed.Node, wanted func(kv.Member) bool) (id string, err error) {
	err = t.await(ctx, n.Name+" to take its place", []*testbed.Node{n}, func(s kv.Status) bool {
		i := slices.IndexFunc(s.Members, func(m kv.Member) bool { return m.Name == n.Name && wanted(m) })
		if i >= 0 {
			id = s.Members[i].ID
		}
		return i >= 0
	})
	return id, err
}

// remove takes a member out for good, leaves its node stopped and empty, and
// returns the id that it had.
func (t *turn) remove(ctx context.Context, n *testbed.Node) (string, error) {
	id, err := t.admitted(ctx, n, func(kv.Member) bool { return true })
	if err != nil {
		return "", err
	}
	for {
		_, err := t.client.RemoveMember(ctx, id)
		if err == nil {
			break
		}
		// It is refused while a fault of the network hides too many of the rest.
		if !errors.Is(err, kv.ErrInvalid) || !rest(pollInterval, ctx.Done()) {
			return "", fmt.Errorf("removing %s: %w", n.Name, err)
		}
	}
	err = t.await(ctx, n.Name+" to leave", nil, func(s kv.Status) bool {
		return !slices.ContainsFunc(s.Members, func(m kv.Member) bool { return m.ID == id })
	})
	if err != nil {
		return "", err
	}
	return id, n.Wipe()
}
