package owner

import (
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner/internal/state"
)

// role is what a slot names an instance as.
type role int

const (
	uninvolved role = iota
	asStandby
	asNext
	asOwner
)

// order is all that an instance needs to know of one slot and its marks.
type order struct {
	role role
	// peer is the slot's Next for its Owner, and its Owner for its Next.
	peer kv.SessionID
	// warm tells an Owner that its peer is ready to take over.
	warm bool
	// handed is the fence that a Next may adopt.
	handed kv.Fence
}

func orderFor(s *state.State, slot state.Slot, self kv.SessionID) order {
	switch self {
	case slot.Owner:
		mark, _ := s.Mark(state.Warm, slot.Span, slot.Next)
		return order{role: asOwner, peer: slot.Next, warm: mark.To == self}
	case slot.Next:
		o := order{role: asNext, peer: slot.Owner}
		if mark, _ := s.Mark(state.Handed, slot.Span, slot.Owner); mark.To == self {
			o.handed = mark.Fence
		}
		return o
	case slot.Standby:
		return order{role: asStandby}
	}
	return order{}
}
