package node

import (
	"cmp"
	"slices"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// audit is what one member holds, or why that is not known.
type audit struct {
	id, name string
	digests  []*peerpb.Digest
	err      error
}

// compare finds the parts on which the members that were audited disagree.
func compare(lsn uint64, audits []*audit) *kvpb.VerifyResponse {
	slices.SortFunc(audits, func(a, b *audit) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.id, b.id)) })
	resp := &kvpb.VerifyResponse{Lsn: lsn}
	for _, a := range audits {
		member := &kvpb.VerifiedMember{Id: a.id, Name: a.name}
		if a.err != nil {
			member.Problem = backend.EncodeError(a.err)
		}
		resp.Members = append(resp.Members, member)
	}
	audits = slices.DeleteFunc(audits, func(a *audit) bool { return a.err != nil })

	type part struct {
		name    string
		rangeID uint64
	}
	sums := map[part][]string{} // by member; empty for one that lacks the part
	spans := map[uint64]*kvpb.Span{}
	for i, a := range audits {
		for _, d := range a.digests {
			p := part{d.GetPart(), d.GetRangeId()}
			if sums[p] == nil {
				sums[p] = make([]string, len(audits))
			}
			sums[p][i], spans[p.rangeID] = string(d.GetSum()), cmp.Or(spans[p.rangeID], d.GetSpan())
		}
	}
	for p, held := range sums {
		d := &kvpb.Difference{Part: p.name, RangeId: p.rangeID, Span: spans[p.rangeID]}
		usual, found := commonest(held)
		for i, sum := range held {
			if !found || sum != usual {
				d.Members = append(d.Members, audits[i].name)
			}
		}
		if len(d.Members) > 0 {
			resp.Differences = append(resp.Differences, d)
		}
	}
	slices.SortFunc(resp.Differences, func(a, b *kvpb.Difference) int {
		return cmp.Or(cmp.Compare(a.RangeId, b.RangeId), cmp.Compare(a.Part, b.Part))
	})
	return resp
}

// commonest returns the value that occurs more often than any other, if one does.
func commonest(values []string) (best string, found bool) {
	counts, most := map[string]int{}, 0
	for _, value := range values {
		if counts[value]++; counts[value] >= most {
			best, found, most = value, counts[value] > most, counts[value]
		}
	}
	return best, found
}
