package owner

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// Description is a group at one moment.
type Description struct {
	// Group, Span, Ranges, Standby and SplitSize are the [Options] that define it.
	Group     string
	Span      kv.Span
	Ranges    int
	Standby   bool
	SplitSize int64

	// Planner names the instance that plans, if one does.
	Planner string
	// Members is in the order of their names, and Placements in key order.
	Members    []Member
	Placements []Placement
}

// Member describes a live instance.
type Member struct {
	Name, Address string
	// Leaving says that it is handing its ranges over.
	Leaving bool
	// Serves counts the ranges that it serves.
	Serves int
}

// Placement describes one range of a group.
type Placement struct {
	Span kv.Span
	// Owner serves the range or is about to, Next is being warmed to succeed it,
	// and Standby keeps a copy. Each is an instance's name, or empty.
	Owner, Next, Standby string
	// Fence is zero unless Owner serves the range.
	Fence kv.Fence
}

// Describe reads a group's state, or fails with [kv.ErrNotFound].
func Describe(ctx context.Context, c *client.Client, group string) (Description, error) {
	keys := state.Keys(group)
	s, err := state.Load(ctx, c, keys)
	if err != nil {
		return Description{}, err
	}
	plan, err := c.Ranges(reserved.Allow(ctx), keys.Plan())
	if err != nil {
		return Description{}, err
	}
	d := Description{
		Group: group, Span: s.Definition.Span, Ranges: s.Definition.Ranges,
		Standby: s.Definition.Standby, SplitSize: s.Definition.SplitSize, Members: membersOf(s),
	}
	if len(plan) > 0 {
		d.Planner = s.Members[plan[0].Holder].Name
	}
	for _, slot := range s.Slots() {
		var fence kv.Fence
		if mark, ok := s.Mark(state.Serving, slot.Span, slot.Next); ok { // and the plan has yet to say so
			slot.Owner, slot.Next, fence = slot.Next, 0, mark.Fence
		} else if mark, ok := s.Mark(state.Serving, slot.Span, slot.Owner); ok {
			fence = mark.Fence
		}
		d.Placements = append(d.Placements, Placement{
			Span: slot.Span, Fence: fence,
			Owner: s.Members[slot.Owner].Name, Next: s.Members[slot.Next].Name, Standby: s.Members[slot.Standby].Name,
		})
	}
	return d, nil
}

// Groups describes the groups whose names begin with prefix, in the order of
// their names. A confined token must pass its own prefix, or a longer one.
func Groups(ctx context.Context, c *client.Client, prefix string) ([]Description, error) {
	var groups []Description
	for rest := reserved.Named(reserved.Group, prefix); rest.Contains(rest.Start); {
		first := kv.Scan(rest)
		first.Limit, first.KeysOnly = 1, true
		found, err := c.Read(reserved.Allow(ctx), kv.Txn{Then: []kv.Op{first}})
		if err != nil {
			return nil, err
		} else if len(found.Ops[0].Items) == 0 {
			break
		}
		name := reserved.NameOf(reserved.Group, found.Ops[0].Items[0].Key)
		if d, err := Describe(ctx, c, name); err == nil {
			groups = append(groups, d)
		} else if !errors.Is(err, kv.ErrNotFound) {
			return nil, err
		}
		rest.Start = state.Keys(name).All().End
	}
	return groups, nil
}

func membersOf(s *state.State) (members []Member) {
	serves := map[kv.SessionID]int{}
	for _, mark := range s.Servers() {
		serves[mark.Session]++
	}
	for id, m := range s.Members {
		members = append(members, Member{Name: m.Name, Address: m.Address, Leaving: m.Leaving, Serves: serves[id]})
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}
