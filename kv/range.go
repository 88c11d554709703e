package kv

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Range is a span with an id that is never reused. Ranges tile the key space.
type Range struct {
	ID   uint64
	Span Span
	// Position names the range's last record and its current term and epoch.
	Position Position
	// Horizon is the LSN of the last record that was trimmed away.
	Horizon uint64
	// Holder is the session that leases the range, or zero.
	Holder     SessionID
	HolderName string
	// Guarded ranges refuse writes without a fence even while nobody leases them.
	Guarded bool
	// Keys and Bytes measure the latest keys and values. They are Estimated
	// from a split until the leader has counted them again.
	Keys, Bytes int64
	Estimated   bool
	// HistoryBytes is what the records after Horizon count against the budget.
	HistoryBytes int64
	// Records counts all the records that the range has had, trimmed ones
	// included. Its change over time is the range's write rate.
	Records uint64
}

// Fence returns the fence of the range's current epoch. It admits writes only
// while the range has a Holder.
func (r Range) Fence() Fence {
	return Fence{RangeID: r.ID, Term: r.Position.AcceptedTerm, Epoch: r.Position.AcceptedEpoch}
}

// Position says how far a copy has applied one range, and the lowest term and
// epoch that it still accepts. Convert it to a rangefollow.RangeStreamPosition
// to use it as a gate.
type Position struct {
	RangeID, AppliedLSN, AcceptedTerm, AcceptedEpoch uint64
}

// Fence is handed out with a lease and carried by its writes. It never changes
// during the lease. A key's successive owners get rising epochs through any
// splits and merges, so outside systems can fence on Epoch alone.
type Fence struct {
	RangeID, Term, Epoch uint64
}

// String prints the fence as RANGE.TERM.EPOCH.
func (f Fence) String() string {
	return fmt.Sprintf("%d.%d.%d", f.RangeID, f.Term, f.Epoch)
}

// ParseFence reads what [Fence.String] prints.
func ParseFence(text string) (Fence, error) {
	malformed := fmt.Errorf("%w: fence %.64q is not RANGE.TERM.EPOCH, such as 3.1.2", ErrInvalid, text)
	var numbers [3]uint64
	parts := strings.SplitN(text, ".", len(numbers))
	if len(parts) != len(numbers) {
		return Fence{}, malformed
	}
	for i, part := range parts {
		n, err := strconv.ParseUint(part, 10, 64)
		if err != nil {
			return Fence{}, malformed
		}
		numbers[i] = n
	}
	return Fence{RangeID: numbers[0], Term: numbers[1], Epoch: numbers[2]}, nil
}

// SessionID names a session. Zero means none.
type SessionID uint64

// Session is one process's liveness. Its leases and keys end with it.
type Session struct {
	ID       SessionID
	Name     string
	Metadata []byte
	TTL      time.Duration
	// Keys and Leases count what the session holds.
	Keys, Leases int
}
