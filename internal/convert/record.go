package convert

import (
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// Record decodes a record, or one fragment of it.
func Record(r *kvpb.Record) kv.Record {
	record := kv.Record{
		RangeID: r.GetRangeId(), LSN: r.GetLsn(),
		Term: r.GetTerm(), OwnershipEpoch: r.GetOwnershipEpoch(),
		Time:    time.UnixMicro(r.GetTimeUnixMicro()),
		Changes: Each(r.GetChanges(), change),
	}
	if l := r.GetLease(); l != nil {
		record.Lease = &kv.LeaseChange{
			Holder: kv.SessionID(l.GetHolder()), HolderName: l.GetHolderName(), Guarded: l.GetGuarded(),
		}
	}
	if s := r.GetSuccession(); s != nil {
		record.Succession = &kv.Succession{
			Span: Span(s.GetSpan()), Predecessors: s.GetPredecessors(), Successors: s.GetSuccessors(),
		}
	}
	return record
}

func change(c *kvpb.Change) kv.Change {
	decoded := kv.Change{Item: Item(c.GetItem()), Deleted: c.GetDeleted(), Ordinal: c.GetOrdinal()}
	if c.GetPrevious() != nil {
		decoded.Previous, decoded.PreviousValueOmitted = new(Item(c.GetPrevious())), c.GetPreviousValueOmitted()
	}
	return decoded
}
