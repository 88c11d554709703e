package main

import "github.com/rangestore/rangestore/integration/jepsen/internal/verdict"

// bug is one change to the product, with the run that must expose it.
type bug struct {
	name string
	// In file, which is relative to the module's root, correct becomes broken.
	file, correct, broken string
	// The checker of workload must find that the guarantee was violated.
	workload, faults string
	guarantee        verdict.Guarantee
}

var bugs = []bug{
	{
		// The write is then recorded under the range's present epoch, so the gate,
		// which checks each record again, has nothing to object to.
		name:     "fence-skipped",
		file:     "fsm/fence.go",
		correct:  "r, err := t.leasedBy(fence)",
		broken:   "r, err := &statepb.Range{Id: fence.GetRangeId()}, error(nil)",
		workload: "owners", faults: "pause", guarantee: verdict.Fenced,
	},
	{
		name:     "no-quorum-round",
		file:     "store/internal/node/query.go",
		correct:  "n.servesLocally(read.GetStale() ||",
		broken:   "n.servesLocally(true ||",
		workload: "register", faults: "pause", guarantee: verdict.Serializable,
	},
	{
		name:     "request-ids-forgotten",
		file:     "fsm/command.go",
		correct:  "if req.Client == 0 {",
		broken:   "if true {",
		workload: "counter", faults: "drop-replies", guarantee: verdict.AtMostOnce,
	},
	{
		// The marks still give the right positions, so the stream looks whole.
		name:     "record-dropped",
		file:     "fsm/follow.go",
		correct:  "return imaged || !spanset.Set(a.Spans).Contains(c.Key)",
		broken:   "return imaged || !spanset.Set(a.Spans).Contains(c.Key) || a.at.lsn%29 == 0",
		workload: "followers", faults: "kill-one", guarantee: verdict.Followed,
	},
	{
		name:     "watch-starts-late",
		file:     "store/etcdapi/watch_events.go",
		correct:  "c.lsn >= w.start",
		broken:   "c.lsn > w.start",
		workload: "etcd", faults: "kill-one", guarantee: verdict.Followed,
	},
	{
		// SIGKILL would not show it, since the kernel keeps what was written.
		name:     "ack-before-sync",
		file:     "store/internal/consensus/bolt.go",
		correct:  "raftboltdb.Options{Path: path,",
		broken:   "raftboltdb.Options{Path: path, NoSync: true,",
		workload: "counter", faults: "power-cut", guarantee: verdict.Durable,
	},
	{
		// The ledger then works a balance out from one that it has already replaced.
		name:     "own-writes-unseen",
		file:     "store/owner/range.go",
		correct:  "r.local.WaitFor(ctx, lsn)",
		broken:   "r.local.WaitFor(ctx, min(lsn, 1))",
		workload: "ledger", faults: "kill-one", guarantee: verdict.Serializable,
	},
	{
		// The table still ends up equal to its source.
		name:     "position-ignored",
		file:     "store/pipeline/internal/table/write.go",
		correct:  "item.Position <= reached[item.Input]",
		broken:   "item.Position <= min(reached[item.Input], 0)",
		workload: "pipelines", faults: "kill-one", guarantee: verdict.ExactlyOnce,
	},
}

// program returns the package that is built with the bug: the nodes of its run,
// or the runner, whose own processes are the pipelines.
func (b bug) program() string {
	switch b.workload {
	case "ledger":
		return "./cmd/ledger"
	case "pipelines":
		return runnerPackage
	default:
		return storePackage
	}
}
