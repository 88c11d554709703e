package pressure

import (
	"slices"
	"time"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

const (
	// memoryBound is the resident memory that no node may pass.
	memoryBound = 512 << 20
	// aftermath is how long a fault may still be felt once it is undone.
	aftermath = 5 * time.Second
)

// session is the life of one.
type session struct {
	opened, ended time.Duration
	// lost is why it ended, unless the run did.
	lost error
}

// observed is all that the checker judges by.
type observed struct {
	bursts []history.Op[burst]
	// written has the keys of bursts that exist at the end. It is nil if they
	// could not be read.
	written map[string]bool

	sessions []session
	// heartbeats are the ordinary writes that succeeded on the sessions' client.
	heartbeats []history.Call
	faults     []history.Fault

	stalls, bulkWrites int
	peakRSS            uint64
}

func (o observed) check(name string) verdict.Finding {
	var tally verdict.Tally
	endings := o.checkBursts(&tally)
	lost := 0
	for _, s := range o.sessions {
		if s.lost == nil {
			continue
		}
		if lost++; o.calmBefore(s.ended) {
			tally.Violate("the session opened at %v was lost at %v, with no fault and while writes were served: %v", s.opened, s.ended, s.lost)
		}
	}
	if o.peakRSS > memoryBound {
		tally.Violate("a node had %d MiB resident, of %d allowed", o.peakRSS>>20, memoryBound>>20)
	} else if o.peakRSS == 0 {
		tally.Doubt("the nodes' memory was not measured")
	}
	if o.written == nil {
		tally.Doubt("there was no final read")
	}
	tally.Require("stalled readers", o.stalls, 1)
	tally.Require("large writes", o.bulkWrites, 1)
	tally.Require("bursts", len(o.bursts), 1)
	tally.Require("sessions", len(o.sessions), 1)
	return tally.Finding(verdict.Bounded, name,
		"nodes peaked at %d of %d MiB under %d stalled readers and %d MiB of large values; of the calls in %d bursts, "+
			"%d succeeded, %d were overloaded, %d unavailable and %d unknown; %d of %d sessions were lost",
		o.peakRSS>>20, memoryBound>>20, o.stalls, o.bulkWrites*bulkValueSize>>20, len(o.bursts),
		endings[acknowledged]+endings[answered], endings[overloaded], endings[unavailable], endings[unknown], lost, len(o.sessions))
}

// checkBursts returns how many calls ended in each way.
func (o observed) checkBursts(tally *verdict.Tally) map[rune]int {
	endings := map[rune]int{}
	for _, op := range o.bursts {
		for i, ending := range op.Data.Endings {
			endings[ending]++
			switch key := burstKey(op.Data.Number, i); {
			case ending == rejected:
				tally.Violate("call %s failed, and not retryably: %s", key, op.Data.Rejection)
			case ending == acknowledged && o.written != nil && !o.written[key]:
				tally.Violate("put %s was acknowledged, and is missing", key)
			case (ending == overloaded || ending == unavailable) && o.written[key]:
				tally.Violate("put %s was refused, and took effect", key)
			}
		}
	}
	return endings
}

// calmBefore reports whether nothing excuses the loss of a session at end. A fault
// does, and so does a machine too busy to serve a write in each fifth of the TTL.
func (o observed) calmBefore(end time.Duration) bool {
	if slices.ContainsFunc(o.faults, func(f history.Fault) bool { return f.Start < end && f.End+aftermath > end-ttl }) {
		return false
	}
	const step = ttl / 5
	for from := end - ttl; from < end; from += step {
		if !slices.ContainsFunc(o.heartbeats, func(c history.Call) bool { return from <= c.Start && c.End <= from+step }) {
			return false
		}
	}
	return true
}
