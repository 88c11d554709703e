package jsonform

import "github.com/rangestore/rangestore/kv"

// Verification is the form of a [kv.Verification].
type Verification struct {
	// OK says that every member was compared, and that all agree.
	OK          bool             `json:"ok"`
	LSN         uint64           `json:"lsn"`
	Members     []VerifiedMember `json:"members"`
	Differences []Difference     `json:"differences"`
}

// VerifiedMember is the form of a [kv.VerifiedMember].
type VerifiedMember struct {
	ID       string `json:"id"`
	Name     string `json:"name"`
	Compared bool   `json:"compared"`
	Problem  string `json:"problem,omitempty"`
}

// Difference is the form of a [kv.Difference].
type Difference struct {
	Part    kv.Part `json:"part"`
	RangeID uint64  `json:"range_id,omitempty"`
	Span
	Members []string `json:"members"`
}

// VerificationOf returns the form of v.
func VerificationOf(v kv.Verification) Verification {
	form := Verification{OK: len(v.Differences) == 0, LSN: v.LSN, Members: []VerifiedMember{}, Differences: []Difference{}}
	for _, m := range v.Members {
		member := VerifiedMember{ID: m.ID, Name: m.Name, Compared: m.Err == nil}
		if m.Err != nil {
			form.OK, member.Problem = false, m.Err.Error()
		}
		form.Members = append(form.Members, member)
	}
	for _, d := range v.Differences {
		difference := Difference{Part: d.Part, RangeID: d.RangeID, Members: d.Members}
		if d.RangeID != 0 {
			difference.Span = SpanOf(d.Span)
		}
		form.Differences = append(form.Differences, difference)
	}
	return form
}
