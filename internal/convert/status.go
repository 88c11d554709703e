package convert

import (
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Status decodes a member's view of the cluster.
func Status(s *kvpb.StatusResponse) kv.Status {
	return kv.Status{
		StoreID: s.GetStoreId(), Timeline: s.GetTimeline(), LSN: s.GetLsn(), Term: s.GetTerm(),
		Leader: s.GetLeader(), Members: Each(s.GetMembers(), member), BestSurvivor: s.GetBestSurvivor(),
	}
}

func member(m *kvpb.Member) kv.Member {
	return kv.Member{
		ID: m.GetId(), Name: m.GetName(), Role: role(m.GetRole()),
		PeerAddr: m.GetPeerAddr(), ClientAddr: m.GetClientAddr(),
		Healthy: m.GetHealthy(), Problem: m.GetProblem(), LSN: m.GetLsn(), LogTerm: m.GetLogTerm(), LogIndex: m.GetLogIndex(),
	}
}

func role(r kvpb.Member_Role) kv.Role {
	switch r {
	case kvpb.Member_ROLE_LEADER:
		return kv.RoleLeader
	case kvpb.Member_ROLE_VOTER:
		return kv.RoleVoter
	case kvpb.Member_ROLE_LEARNER:
		return kv.RoleLearner
	}
	return ""
}
