package membership

import (
	"cmp"
	"slices"
	"time"
)

// contactLimit is how long the leader may go without an answer from a member
// that it counts on. It calls ten times a second or more.
const contactLimit = time.Second

// standing is a node's place in the Raft configuration.
type standing int

const (
	outsider standing = iota
	learner
	voter
)

// subject is what the leader knows of one node, itself included.
type subject struct {
	id, name string
	standing standing
	// expect is the number of voters that it asks for, or last did.
	expect int
	// removed says that an operator has taken it out.
	removed bool
	// down is how long gossip has had it down, and silent how long the leader has
	// had no answer from it. Both are 0 for a node that is there.
	down, silent time.Duration
}

// A node that only one of gossip and the leader can reach is neither live nor dead.
func (n subject) live() bool { return n.down == 0 && n.silent < contactLimit }
func (n subject) dead() bool { return n.down > 0 && n.silent >= contactLimit }

// roster is all that decisions about the configuration rest on.
type roster struct {
	nodes        []subject
	replaceAfter time.Duration
}

type action string

const (
	addLearner action = "add as a learner"
	promote    action = "promote to a voter"
	drop       action = "drop as dead"
	expel      action = "remove as asked"
)

type change struct {
	action action
	id     string
}

// plan returns the changes that the configuration is due, the most pressing
// first. They are alternatives: after any one of them, plan again.
//
// Raft changes one member at a time, so a replacement is a promotion and then a
// drop; the other order would go below the expected voters. In between, a quorum
// of the larger group needs the newcomer. So the drop comes before all else, and
// follows from the configuration alone: any leader that finds one voter too many,
// and a dead one, makes it without waiting. It takes effect as it is appended, and
// so also mends a group whose newcomer died just after its promotion committed.
func plan(r roster) []change {
	voters, want := r.voters(), r.want()
	var drops, expulsions, additions, promotions, sweeps []change
	for _, n := range r.byClaimToGo() {
		switch {
		case n.standing == outsider:
			if n.down == 0 && !n.removed {
				additions = append(additions, change{addLearner, n.id})
			}
		case n.removed:
			if n.standing == learner || hasLiveQuorum(without(voters, n.id)) {
				expulsions = append(expulsions, change{expel, n.id})
			}
		case n.standing == voter:
			if want > 0 && (len(voters) == want+1 && n.dead() || len(voters) > want && r.overdue(n)) {
				drops = append(drops, change{drop, n.id})
			}
		case r.overdue(n):
			sweeps = append(sweeps, change{drop, n.id})
		case n.live() && hasLiveQuorum(append(slices.Clone(voters), n)):
			if len(voters) < want || len(voters) == want && r.hasPlaceFor(n) {
				promotions = append(promotions, change{promote, n.id})
			}
		}
	}
	return slices.Concat(drops, expulsions, additions, promotions, sweeps)
}

func (r roster) voters() []subject {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(n subject) bool { return n.standing != voter })
}

// want is the most voters that any member asks for, so that a cluster of one
// grows without a restart.
func (r roster) want() (want int) {
	for _, n := range r.nodes {
		if n.standing != outsider {
			want = max(want, n.expect)
		}
	}
	return want
}

// hasPlaceFor reports whether a learner may replace some voter.
func (r roster) hasPlaceFor(heir subject) bool {
	return slices.ContainsFunc(r.voters(), func(n subject) bool {
		return !n.removed && (r.longDead(n) || succeeds(heir, n))
	})
}

func (r roster) longDead(n subject) bool { return n.dead() && min(n.down, n.silent) >= r.replaceAfter }

// overdue reports whether a member has no claim to its place any more.
func (r roster) overdue(n subject) bool {
	return r.longDead(n) || slices.ContainsFunc(r.nodes, func(heir subject) bool { return succeeds(heir, n) })
}

// succeeds reports whether heir is the dead node n come back with a new disk.
func succeeds(heir, n subject) bool {
	return n.dead() && heir.live() && heir.standing != outsider && !heir.removed && heir.name == n.name
}

// byClaimToGo puts the overdue first, and then those that have been down longest.
func (r roster) byClaimToGo() []subject {
	rank := func(n subject) int {
		if r.overdue(n) {
			return 0
		}
		return 1
	}
	return slices.SortedFunc(slices.Values(r.nodes), func(a, b subject) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.down, a.down), cmp.Compare(a.id, b.id))
	})
}

func hasLiveQuorum(voters []subject) bool {
	live := 0
	for _, n := range voters {
		if n.live() {
			live++
		}
	}
	return 2*live > len(voters)
}

func without(nodes []subject, id string) []subject {
	return slices.DeleteFunc(slices.Clone(nodes), func(n subject) bool { return n.id == id })
}
