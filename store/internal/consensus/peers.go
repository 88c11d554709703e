package consensus

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// peerSilence is how long a peer may go unheard before the leader stops
// holding log and transfers for it.
const peerSilence = 3 * time.Second

// peers is what this member, when it leads, knows of the others. Raft keeps its
// own record private.
type peers struct {
	mu   sync.Mutex
	term uint64 // of the leadership that byID belongs to
	byID map[raft.ServerID]*peer
	// wanted is the commit index that peers should hear of without delay.
	wanted uint64
	// anyShort spares each write the lock while no peer's disk is short.
	anyShort atomic.Bool
}

type peer struct {
	heard time.Time
	// sought is when this leader first asked how long the peer has been silent.
	sought time.Time
	// short is what the peer last said of its disk, if it has in this term.
	short, toldRoom bool
	// needs is the entry that the peer's next append will follow, or 0 if unknown.
	needs uint64
	// announcement is an empty append after the last entry that the peer took.
	// Its LeaderCommitIndex is the highest that the peer has been told.
	announcement raft.AppendEntriesRequest
	announcing   bool
}

// update calls f with a peer's record, unless the term is over.
func (ps *peers) update(id raft.ServerID, term uint64, f func(*peer)) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if term < ps.term {
		return
	}
	if term > ps.term {
		ps.term, ps.byID, ps.wanted = term, map[raft.ServerID]*peer{}, 0
	}
	if ps.byID[id] == nil {
		ps.byID[id] = new(peer)
	}
	f(ps.byID[id])
}

func (ps *peers) heardSince(id raft.ServerID, term uint64, since time.Time) (heard bool) {
	ps.update(id, term, func(p *peer) { heard = p.heard.After(since) })
	return heard
}

// Silent counts those of some members that this one, if it leads, has not heard
// from lately.
func (g *Group) Silent(ids []string) (silent int) {
	for _, id := range ids {
		if id != g.ID && g.IsLeader() && g.Silence(id) > peerSilence {
			silent++
		}
	}
	return silent
}

func (ps *peers) noteRoom(id raft.ServerID, term uint64, short bool) {
	ps.update(id, term, func(p *peer) {
		p.short, p.toldRoom = short, true
		for _, other := range ps.byID {
			short = short || other.short
		}
		ps.anyShort.Store(short)
	})
}

// oldestNeeded returns the first entry that some answering peer still needs.
func (ps *peers) oldestNeeded() uint64 {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	oldest := uint64(math.MaxUint64)
	for _, p := range ps.byID {
		if p.needs > 0 && time.Since(p.heard) < peerSilence {
			oldest = min(oldest, p.needs)
		}
	}
	return oldest
}

// fittest returns the voter that should lead next: one that is answering and has
// room, with the longest log, and of those the last to be heard from.
func (ps *peers) fittest(voters []string) (best raft.ServerID) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	lead := new(peer)
	for id, p := range ps.byID {
		if slices.Contains(voters, string(id)) && time.Since(p.heard) < electionTimeout && !p.short &&
			cmp.Or(cmp.Compare(p.taken(), lead.taken()), p.heard.Compare(lead.heard)) > 0 {
			best, lead = id, p
		}
	}
	return best
}

// taken is the last entry that the peer is known to hold.
func (p *peer) taken() uint64 { return p.announcement.PrevLogEntry }

// heardFrom notes a peer's answer to req, and whether its log now ends with req's.
func (g *Group) heardFrom(id raft.ServerID, req *raft.AppendEntriesRequest, appended bool) {
	g.peers.update(id, req.Term, func(p *peer) {
		if p.heard = time.Now(); !appended {
			return
		}
		told := max(p.announcement.LeaderCommitIndex, req.LeaderCommitIndex)
		p.announcement = *req
		if n := len(req.Entries); n > 0 {
			p.announcement.PrevLogEntry, p.announcement.PrevLogTerm = req.Entries[n-1].Index, req.Entries[n-1].Term
		}
		p.announcement.Entries, p.announcement.LeaderCommitIndex = nil, told
		p.needs = p.taken()
		g.announceTo(id, p)
	})
}

// Announce tells the followers what has been committed. Raft leaves that to the
// next append, which on a quiet cluster is far off.
func (g *Group) Announce() {
	// In this order: a commit index learned from a later leader could cover
	// entries that a peer holds only in this leader's overwritten version.
	committed := g.raft.CommitIndex()
	term := g.Term()

	g.peers.mu.Lock()
	defer g.peers.mu.Unlock()
	if term != g.peers.term || committed <= g.peers.wanted {
		return
	}
	g.peers.wanted = committed
	for id, p := range g.peers.byID {
		g.announceTo(id, p)
	}
}

// announceTo is called with peers.mu held.
func (g *Group) announceTo(id raft.ServerID, p *peer) {
	committed := min(g.peers.wanted, p.taken())
	if p.announcing || committed <= p.announcement.LeaderCommitIndex {
		return
	}
	p.announcement.LeaderCommitIndex = committed
	req := p.announcement
	p.announcing = g.spawn(&g.tasks, func() {
		// If it is lost, Raft's next append makes up for it.
		_ = g.transport.NetworkTransport.AppendEntries(id, raft.ServerAddress(id), &req, new(raft.AppendEntriesResponse))
		g.peers.update(id, req.Term, func(p *peer) {
			p.announcing = false
			g.announceTo(id, p)
		})
	})
}

// replicatesTo reports whether this member still leads in term, with id in its group.
func (g *Group) replicatesTo(id raft.ServerID, term uint64) bool {
	return g.IsLeader() && g.Term() == term &&
		slices.ContainsFunc(g.Latest().Servers, func(s raft.Server) bool { return s.ID == id })
}
