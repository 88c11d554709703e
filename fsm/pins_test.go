package fsm

import (
	"testing"

	"github.com/rangestore/rangestore/kv"
)

func TestAMarkerThatIsNeverAppliedIsNotAwaitedForEver(t *testing.T) {
	t.Parallel()
	m := newMember(t)
	_, err := m.Pinned(t.Context(), 1, m.Meta().RaftIndex)
	wantError(t, err, kv.ErrUnavailable, "did not apply")
}
