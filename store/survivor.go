package store

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/rangestore/rangestore/store/internal/nodedir"
)

// Survivor names the one node that [Options.Recover] recovers. Its text is
// NODE-ID:TIMELINE. The zero value names none, and its text is empty.
type Survivor struct {
	// ID is the node's id, as in BestSurvivor of a status.
	ID string
	// Timeline is the one that has lost its quorum.
	Timeline uint64
}

// String returns the text that UnmarshalText reads.
func (s Survivor) String() string {
	if s == (Survivor{}) {
		return ""
	}
	return fmt.Sprintf("%s:%d", s.ID, s.Timeline)
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Survivor) UnmarshalText(text []byte) error {
	id, digits, _ := strings.Cut(string(text), ":")
	timeline, err := strconv.ParseUint(digits, 10, 64)
	parsed := Survivor{id, timeline}
	if len(text) > 0 && (err != nil || !parsed.valid()) {
		return notASurvivor(string(text))
	}
	*s = parsed
	return nil
}

func (s Survivor) valid() bool { return nodedir.IsNodeID(s.ID) && s.Timeline > 0 }

func notASurvivor(text string) error {
	return fmt.Errorf("the survivor %.100q is not NODE-ID:TIMELINE, which status prints when there is no quorum", text)
}
