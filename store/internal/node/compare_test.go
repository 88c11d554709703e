package node

import (
	"strings"
	"testing"

	"github.com/rangestore/rangestore/internal/peerpb"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

func TestCompareBlamesOnlyWhatIsOutnumbered(t *testing.T) {
	// Members a, b, ... each hold a sum, lack the part (-), or were not reached (?).
	for sums, want := range map[string]string{
		"x": "", "xxx": "", "xyx": "b", "-xx": "a", "-x-": "b", "xy": "ab", "xyz": "abc", "xxyy": "abcd", "x?y": "ac", "x?x": "", "yxxzx": "ad",
	} {
		var audits []*audit
		for i, sum := range sums {
			a := &audit{name: string(rune('a' + i))}
			switch sum {
			case '?':
				a.err = kv.ErrUnavailable
			case '-':
			default:
				a.digests = []*peerpb.Digest{{Part: "keys", RangeId: 1, Sum: []byte{byte(sum)}}}
			}
			audits = append(audits, a)
		}
		var got string
		for _, d := range compare(1, audits).Differences {
			got += strings.Join(d.Members, "")
		}
		if got != want {
			t.Errorf("of %s, %q differ; want %q", sums, got, want)
		}
	}
}

func TestBestSurvivor(t *testing.T) {
	voter := func(id string, term, index uint64) *kvpb.Member {
		return &kvpb.Member{Id: id, Role: kvpb.Member_ROLE_VOTER, LogTerm: term, LogIndex: index}
	}
	gone, learner := voter("gone", 0, 0), &kvpb.Member{Id: "learner", Role: kvpb.Member_ROLE_LEARNER, LogTerm: 2, LogIndex: 6}
	for want, members := range map[string][]*kvpb.Member{
		"later":   {voter("long", 2, 9), voter("later", 3, 5), gone, gone, gone},
		"longer":  {voter("short", 2, 5), voter("longer", 2, 9), gone, gone},
		"learner": {voter("behind", 2, 5), learner, gone, gone},
		"":        {voter("electing", 2, 5), voter("too", 2, 5), gone},
	} {
		if got := bestSurvivor(&kvpb.StatusResponse{Members: members}); got != want {
			t.Errorf("the best survivor is %q, want %q", got, want)
		}
	}
}
