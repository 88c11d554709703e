package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/fsm"
)

// Reading is a member's state at one scrape. The gauges' help explains the fields.
type Reading struct {
	HasLeader, IsLeader                            bool
	Term, LSN                                      uint64
	Voters, Learners, SilentVoters, SilentLearners int

	fsm.Totals
	HistoryBudget, LogBytes, CallsInFlight int64
	Sessions, Followers                    int
	DiskProblem                            bool

	// These come from the disk, and are NaN if that could not be read.
	FollowerLag, PipelineLag     float64 // seconds
	DirBytes, DiskFree, DiskSize float64
}

type gauge struct {
	desc   *prometheus.Desc
	value  float64
	labels []string
}

func (r *Reading) gauges() []gauge {
	const (
		members = "Members of the cluster. The leader is a voter."
		silent  = "Members that this one, as the leader, has not heard from for 3 s."
		ranges  = "Ranges of users' keys."
	)
	return []gauge{
		plain("has_leader", "Whether this member knows of a leader.", oneIf(r.HasLeader)),
		plain("is_leader", "Whether this member leads.", oneIf(r.IsLeader)),
		plain("term", "The current term.", r.Term),
		plain("lsn", "The last LSN that this member has applied.", r.LSN),
		labelled("members", members, "role", "voter", r.Voters),
		labelled("members", members, "role", "learner", r.Learners),
		labelled("silent_members", silent, "role", "voter", r.SilentVoters),
		labelled("silent_members", silent, "role", "learner", r.SilentLearners),

		labelled("ranges", ranges, "state", "open", r.Open),
		labelled("ranges", ranges, "state", "guarded", r.Guarded),
		labelled("ranges", ranges, "state", "leased", r.Leased),
		plain("keys", "Users' keys.", r.Keys),
		plain("data_bytes", "The size of users' keys and their latest values.", r.Bytes),
		plain("history_bytes", "What history counts against its budget.", r.HistoryBytes),
		plain("history_budget_bytes", "This member's budget for history.", r.HistoryBudget),
		plain("sessions", "Open sessions.", r.Sessions),

		plain("calls_in_flight", "Commands and queries that this member has taken and not yet answered.", r.CallsInFlight),
		plain("followers", "Follow streams that this member serves.", r.Followers),
		plain("follower_lag_seconds", "The age of the oldest record that a follower of this member has not applied.", r.FollowerLag),
		plain("pipeline_lag_seconds", "The age of the oldest record that a pipeline has not checkpointed.", r.PipelineLag),

		plain("raft_log_bytes", "The size of the Raft log's entries.", r.LogBytes),
		plain("directory_bytes", "The size of the files in the node's directory.", r.DirBytes),
		plain("disk_free_bytes", "Room left on the directory's file system.", r.DiskFree),
		plain("disk_size_bytes", "The size of the directory's file system.", r.DiskSize),
		plain("disk_problem", "Whether this member takes no new data because its disk is nearly full, failing or hanging.", oneIf(r.DiskProblem)),
	}
}

func plain[N int | int64 | uint64 | float64](name, help string, value N) gauge {
	return gauge{desc: prometheus.NewDesc(prefix+name, help, nil, nil), value: float64(value)}
}

func labelled(name, help, label, labelValue string, value int) gauge {
	return gauge{prometheus.NewDesc(prefix+name, help, []string{label}, nil), float64(value), []string{labelValue}}
}

func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
