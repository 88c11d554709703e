package node

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rangestore/rangestore/internal/statepb"
	"github.com/rangestore/rangestore/internal/wake"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/consensus"
)

const (
	// removalWait is how long one attempt waits for a recorded removal to be carried out.
	removalWait = 3 * time.Second
	// pruneInterval is how often connections to former members are closed.
	pruneInterval = 2 * time.Second
)

// RemoveMember implements [backend.Backend]. The leader only records the
// decision. Package membership carries it out, on whichever member leads.
func (n *Node) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	leader := n.group.Leader()
	if leader == "" || leader == n.cfg.ID {
		return lastHop{n}.RemoveMember(ctx, req)
	}
	conn, err := n.links.conn(leader)
	if err != nil {
		return nil, n.stopped()
	}
	return conn.RemoveMember(ctx, req)
}

func (l lastHop) RemoveMember(ctx context.Context, req *kvpb.RemoveMemberRequest) (*kvpb.RemoveMemberResponse, error) {
	// Any member can answer a repeat, even a leader that has just removed itself.
	if removal := l.removalOf(req.GetMember()); removal != nil && l.group.Gone(req.GetMember()) {
		return &kvpb.RemoveMemberResponse{Id: removal.Id, Name: removal.Name}, nil
	}
	removal, err := l.decideRemoval(ctx, req)
	if err == nil && !req.GetIdentify() {
		err = l.awaitRemoval(ctx, removal)
	}
	if err != nil {
		return nil, err
	}
	return &kvpb.RemoveMemberResponse{Id: removal.Id, Name: removal.Name}, nil
}

// decideRemoval finds the member that is meant and, unless that is all that was
// asked, records its removal.
func (n *Node) decideRemoval(ctx context.Context, req *kvpb.RemoveMemberRequest) (*statepb.Removal, error) {
	n.removing.Lock()
	defer n.removing.Unlock()
	if err := n.confirm(ctx); err != nil {
		return nil, err
	}
	if !n.group.IsLeader() {
		return nil, consensus.ErrNotLeader
	}
	voters, learners, _ := n.group.Servers()
	removal, err := n.identify(req.GetMember(), slices.Concat(voters, learners))
	if err != nil || req.GetIdentify() || n.removalOf(removal.Id) != nil {
		return removal, err
	}
	if slices.Contains(voters, removal.Id) {
		if err := n.checkQuorumWithout(ctx, removal, voters); err != nil {
			return nil, err
		}
	}
	_, err = n.group.Propose(&statepb.Entry{Removal: removal})
	n.group.Announce()
	return removal, err
}

// identify prefers an id to a name, and a member to one that was removed.
func (n *Node) identify(wanted string, members []string) (*statepb.Removal, error) {
	var named []string
	for _, id := range members {
		switch name, _ := n.describe(id); wanted {
		case id:
			return &statepb.Removal{Id: id, Name: name}, nil
		case name:
			named = append(named, id)
		}
	}
	if len(named) == 1 {
		return &statepb.Removal{Id: named[0], Name: wanted}, nil
	}
	if len(named) > 1 {
		return nil, fmt.Errorf("%w: the name %q fits %d members, so give one of their ids: %s",
			kv.ErrInvalid, wanted, len(named), strings.Join(named, ", "))
	}
	for _, removal := range slices.Backward(n.machine.Meta().Removals) {
		if wanted == removal.Id || wanted == removal.Name {
			return removal, nil
		}
	}
	return nil, fmt.Errorf("%w: no member has the name or id %.128q", kv.ErrInvalid, wanted)
}

func (n *Node) checkQuorumWithout(ctx context.Context, removal *statepb.Removal, voters []string) error {
	rest := slices.DeleteFunc(voters, func(id string) bool { return id == removal.Id || n.removalOf(id) != nil })
	switch {
	case len(rest) == 0:
		return fmt.Errorf("%w: %s is the last voter", kv.ErrInvalid, removal.Name)
	case n.group.QuorumCaughtUp(ctx, rest):
		return nil
	case ctx.Err() != nil || !n.group.IsLeader():
		return fmt.Errorf("%w: the other voters could not be asked", kv.ErrUnavailable)
	}
	return fmt.Errorf("%w: removing %s would leave no live quorum: fewer than %d of the other %d voters are up and current; remove those that are down first",
		kv.ErrInvalid, removal.Name, len(rest)/2+1, len(rest))
}

func (n *Node) awaitRemoval(ctx context.Context, removal *statepb.Removal) error {
	ctx, cancel := context.WithTimeout(ctx, removalWait)
	defer cancel()
	defer context.AfterFunc(n.ctx, cancel)()
	for index := n.machine.Meta().RaftIndex; !n.group.Gone(removal.Id); index = n.machine.Meta().RaftIndex {
		if ctx.Err() != nil || n.machine.WaitForIndex(ctx, index+1) != nil {
			return fmt.Errorf("%w: the removal of %s is recorded, and takes effect once the other voters have a quorum",
				kv.ErrOutcomeUnknown, removal.Name)
		}
	}
	return nil
}

func (n *Node) removalOf(id string) *statepb.Removal {
	for _, removal := range n.machine.Meta().Removals {
		if removal.Id == id {
			return removal
		}
	}
	return nil
}

// pruneLinks closes the connections to nodes that are no longer members.
func (n *Node) pruneLinks() {
	for wake.Tick(n.ctx, pruneInterval) {
		n.links.keepOnly(n.group.Knows)
		n.group.PruneStreams()
	}
}
