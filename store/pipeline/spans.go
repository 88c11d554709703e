package pipeline

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rangestore/rangestore/internal/reserved"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
)

// SpanReader is an input that follows a span of a store. If that is the store
// that the pipeline runs in, the records after its last checkpoint are not
// trimmed for their age, and [List] reports its lag.
type SpanReader interface {
	// Reading returns the span, and the cursor that a checkpoint would resume
	// from. It is called after Recover, and the cursor always names its store.
	Reading() (kv.Span, rangefollow.Cursor)
}

// SpanWriter is an output that writes to a span of a store. A pipeline in which
// that overlaps the span of a [SpanReader] is refused.
type SpanWriter interface {
	// Writing returns the span and the id of its store. It is called after Recover.
	Writing() (span kv.Span, storeID string)
}

func holdsOf(inputs map[string]Input) (holds []reserved.Hold) {
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if reader, ok := inputs[name].(SpanReader); ok {
			span, at := reader.Reading()
			holds = append(holds, reserved.Hold{
				Input: name, Start: span.Start, End: span.End, StoreID: at.StoreID, Timeline: at.Timeline, LSN: at.LSN,
			})
		}
	}
	return holds
}

// holdOps returns the writes that move a pipeline's holds to where its inputs
// stand. They belong in the transaction that stores those inputs' checkpoints.
func holdOps(name string, inputs map[string]Input) []kv.Op {
	holds := holdsOf(inputs)
	if len(holds) == 0 {
		return nil
	}
	return []kv.Op{kv.Put(reserved.HoldsKey(name), reserved.EncodeHolds(holds))}
}

// checkLoop refuses a pipeline that would read what it writes.
func checkLoop(inputs map[string]Input, outputs map[string]Output) error {
	holds := holdsOf(inputs)
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		writer, ok := outputs[name].(SpanWriter)
		if !ok {
			continue
		}
		span, storeID := writer.Writing()
		for _, read := range holds {
			if read.StoreID == storeID && read.Span().Overlaps(span) {
				return Permanent(fmt.Errorf("%w: the pipeline would feed on itself: output %q writes %v, and input %q reads %v of the same store",
					kv.ErrInvalid, name, span, read.Input, read.Span()))
			}
		}
	}
	return nil
}
