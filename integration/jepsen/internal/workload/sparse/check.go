package sparse

import (
	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// What a catch-up may cost, in bytes. Greetings and marks come with time, as the
// replica waits or goes from member to member. An image is 500 KB.
const (
	bytesPerChange = 2 * valueSize
	bytesPerSecond = 2 << 10
)

func check(name string, ops []history.Op[catchUp]) verdict.Finding {
	var (
		tally                verdict.Tally
		tails, images        int
		lsns, changes, bytes uint64
	)
	for _, op := range ops {
		c := op.Data
		if op.Outcome != history.OK {
			continue
		}
		allowed := c.Changes*bytesPerChange + uint64((1+(op.End-op.Start).Seconds())*bytesPerSecond)
		switch {
		case c.Missed > 0:
			tally.Violate("at LSN %d the replica was called current, and lacked %d acknowledged changes", c.To, c.Missed)
		case c.Images > 0 && c.Horizon <= c.From:
			tally.Violate("from LSN %d the replica was sent an image, though its range's horizon was %d", c.From, c.Horizon)
		case c.Images > 0:
			images++
		case c.Records > c.Changes || c.Bytes > allowed:
			tally.Violate("from LSN %d to %d, %d changes cost %d records and %d bytes, of %d allowed",
				c.From, c.To, c.Changes, c.Records, c.Bytes, allowed)
		default:
			tails, lsns, changes, bytes = tails+1, lsns+c.To-c.From, changes+c.Changes, bytes+c.Bytes
		}
	}
	tally.Require("changes caught up with", int(changes), 1)
	tally.Require("LSNs passed over", int(lsns-min(changes, lsns)), noiseWrites/2)
	return tally.Finding(verdict.Sparse, name, "%d catch-ups over %d LSNs cost %d bytes for %d changes, and %d more took an image after a trim",
		tails, lsns, bytes, changes, images)
}
