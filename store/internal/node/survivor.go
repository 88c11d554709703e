package node

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/kv/kvpb"
)

// bestSurvivor returns the id of the member to recover from, or "" if there is a
// leader or enough voters answered to elect one. As in an election, the log that
// ends in the latest term wins, and then the longest.
func bestSurvivor(status *kvpb.StatusResponse) string {
	var voters, answering int
	var survivors []*kvpb.Member
	for _, m := range status.Members {
		answered := m.LogIndex > 0
		if answered {
			survivors = append(survivors, m)
		}
		if m.Role != kvpb.Member_ROLE_LEARNER {
			if voters++; answered {
				answering++
			}
		}
	}
	if status.Leader != "" || 2*answering > voters || len(survivors) == 0 {
		return ""
	}
	return slices.MaxFunc(survivors, func(a, b *kvpb.Member) int {
		return cmp.Or(cmp.Compare(a.LogTerm, b.LogTerm), cmp.Compare(a.LogIndex, b.LogIndex))
	}).Id
}
