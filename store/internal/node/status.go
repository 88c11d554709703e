package node

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Status implements [backend.Backend].
func (n *Node) Status(ctx context.Context, req *kvpb.StatusRequest) (*kvpb.StatusResponse, error) {
	if n.ctx.Err() != nil {
		return nil, n.stopped()
	}
	status, err := n.ownStatus(req.GetFollowers())
	if err != nil {
		return nil, err
	}
	if req.GetRefusals() {
		status.Refusals = n.machine.Refusals()
	}
	if req.GetLocal() {
		return status, nil
	}
	if !holdsLog(status) {
		if borrowed := n.borrowStatus(ctx, req); borrowed != nil {
			return borrowed, nil
		}
	}
	var mu sync.Mutex
	n.askPeers(ctx, func(ctx context.Context, id string) {
		report := n.statusOf(ctx, id, req.GetFollowers())
		mu.Lock()
		defer mu.Unlock()
		status.Lsn = max(status.Lsn, report.Lsn)
		status.Members = append(status.Members, report.Members...)
		status.Followers = append(status.Followers, report.Followers...)
	})
	slices.SortFunc(status.Members, func(a, b *kvpb.Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Id, b.Id)) })
	status.BestSurvivor = bestSurvivor(status)
	slices.SortStableFunc(status.Followers, func(a, b *kvpb.Follower) int { return cmp.Compare(a.Name, b.Name) })
	return status, nil
}

// holdsLog reports whether the node that gave a local status has received
// anything of its store.
func holdsLog(local *kvpb.StatusResponse) bool {
	return slices.ContainsFunc(local.Members, func(m *kvpb.Member) bool { return m.LogIndex > 0 })
}

// borrowStatus is for a node that has no log, and so cannot tell who the members
// are. It returns the first status of a peer that can, or nil.
func (n *Node) borrowStatus(ctx context.Context, req *kvpb.StatusRequest) *kvpb.StatusResponse {
	if n.cfg.Peers == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout) // the peer asks others in turn
	defer cancel()
	var (
		asking sync.WaitGroup
		first  atomic.Pointer[kvpb.StatusResponse]
	)
	for _, id := range n.cfg.Peers.Known() {
		asking.Go(func() {
			conn, err := n.links.private(id)
			if err != nil {
				return
			}
			defer func() { _ = conn.Close() }()
			// A peer without a log would ask this node in turn.
			if local, err := conn.Status(ctx, &kvpb.StatusRequest{Local: true}); err != nil || !holdsLog(local) {
				return
			}
			if status, err := conn.Status(ctx, req); err == nil && first.CompareAndSwap(nil, status) {
				cancel()
			}
		})
	}
	asking.Wait()
	return first.Load()
}

func (n *Node) ownStatus(withFollowers bool) (status *kvpb.StatusResponse, err error) {
	meta, self := n.machine.Meta(), n.member(n.cfg.ID)
	self.ClientAddr, self.Lsn = n.cfg.ClientAddr, meta.Lsn
	self.LogTerm, self.LogIndex = n.group.LastEntry()
	status = &kvpb.StatusResponse{
		StoreId: n.cfg.StoreID(), Timeline: n.cfg.Timeline(), Lsn: meta.Lsn, Term: meta.TermBase + n.group.Term(),
		Members: []*kvpb.Member{self},
	}
	switch leader := n.group.Leader(); {
	case leader != "":
		status.Leader, _ = n.describe(leader)
		self.Healthy = true
	case status.StoreId == "":
		self.Problem = "it has not joined a cluster"
	default:
		self.Problem = "it knows no leader"
	}
	if problem := n.group.Problem(); problem != nil {
		self.Healthy, self.Problem = false, strings.ToValidUTF8(problem.Error(), "?")
	}
	if withFollowers {
		status.Followers, err = n.followerProgress()
	}
	return status, err
}

// statusOf returns what a member says of itself, or else what is known of it here.
func (n *Node) statusOf(ctx context.Context, id string, withFollowers bool) *kvpb.StatusResponse {
	known := n.member(id)
	known.Problem = "it does not answer"
	silent := &kvpb.StatusResponse{Members: []*kvpb.Member{known}}
	conn, err := n.links.conn(id)
	if err != nil {
		return silent
	}
	report, err := conn.Status(ctx, &kvpb.StatusRequest{Local: true, Followers: withFollowers})
	if err != nil {
		return silent
	}
	for _, member := range report.Members {
		member.Role = known.Role // one view of the roles, and so at most one leader
	}
	return report
}

func (n *Node) member(id string) *kvpb.Member {
	m := &kvpb.Member{Id: id, Role: kvpb.Member_ROLE_LEARNER}
	m.Name, m.PeerAddr = n.describe(id)
	votes := func(s raft.Server) bool { return string(s.ID) == id && s.Suffrage == raft.Voter }
	if id == n.group.Leader() {
		m.Role = kvpb.Member_ROLE_LEADER
	} else if slices.ContainsFunc(n.group.Latest().Servers, votes) {
		m.Role = kvpb.Member_ROLE_VOTER
	}
	return m
}

func (n *Node) describe(id string) (name, peerAddr string) {
	if n.cfg.Peers != nil {
		name, peerAddr = n.cfg.Peers.Describe(id)
	}
	if id == n.cfg.ID {
		name = n.cfg.Name
	}
	return cmp.Or(name, id), peerAddr
}

func (n *Node) followerProgress() ([]*kvpb.Follower, error) {
	n.followers.mu.Lock()
	all := slices.Collect(maps.Keys(n.followers.all))
	n.followers.mu.Unlock()

	view := n.machine.View()
	defer view.Close()
	progress := make([]*kvpb.Follower, len(all))
	for i, f := range all {
		ranges, err := view.Progress(f.spans, f.applied.Load(), f.streamed.Load(), time.Now())
		if err != nil {
			return nil, err
		}
		progress[i] = &kvpb.Follower{Name: f.name, Member: n.cfg.Name, Span: convert.SpanPB(f.spans.Hull()), Ranges: ranges}
	}
	return progress, nil
}
