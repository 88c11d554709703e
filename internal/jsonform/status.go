package jsonform

import "github.com/rangestore/rangestore/kv"

// Status is the form of a [kv.Status].
type Status struct {
	StoreID  string   `json:"store_id"`
	Timeline uint64   `json:"timeline"`
	LSN      uint64   `json:"lsn"`
	Term     uint64   `json:"term"`
	Leader   string   `json:"leader"`
	Members  []Member `json:"members"`
	// BestSurvivor is a name, like Leader. Both it and its id are absent with a quorum.
	BestSurvivor   string `json:"best_survivor,omitempty"`
	BestSurvivorID string `json:"best_survivor_id,omitempty"`
}

// Member is the form of a [kv.Member], which converts to it.
type Member struct {
	ID         string  `json:"id"`
	Name       string  `json:"name"`
	Role       kv.Role `json:"role"`
	PeerAddr   string  `json:"peer_addr"`
	ClientAddr string  `json:"client_addr"`
	Healthy    bool    `json:"healthy"`
	Problem    string  `json:"problem,omitempty"`
	LSN        uint64  `json:"lsn"`
	LogTerm    uint64  `json:"log_term"`
	LogIndex   uint64  `json:"log_index"`
}

// StatusOf returns the form of s.
func StatusOf(s kv.Status) Status {
	form := Status{StoreID: s.StoreID, Timeline: s.Timeline, LSN: s.LSN, Term: s.Term, Leader: s.Leader, Members: []Member{}}
	for _, m := range s.Members {
		form.Members = append(form.Members, Member(m))
		if m.ID == s.BestSurvivor {
			form.BestSurvivor, form.BestSurvivorID = m.Name, m.ID
		}
	}
	return form
}
