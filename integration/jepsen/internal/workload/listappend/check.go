package listappend

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/integration/jepsen/internal/verdict"
)

// entry is an element of one list.
type entry struct{ key, element string }

// checker knows a transaction by its index in ops.
type checker struct {
	ops    []op
	writer map[entry]int
	// happened marks the transactions that were answered, or whose appends were seen.
	happened []bool
	// order is the longest version of each list. All others must be its prefixes.
	order map[string][]string

	durable, serial, once verdict.Tally
}

func check(name string, ops []op) []verdict.Finding {
	final := slices.IndexFunc(ops, func(o op) bool { return o.Name == finalRead && o.Outcome == history.OK })
	c := checker{ops: ops, writer: map[entry]int{}, happened: make([]bool, len(ops)), order: map[string][]string{}}
	for i, o := range ops {
		for key, element := range o.Data.Appends {
			c.writer[entry{key, element}] = i
		}
	}
	c.checkElements()
	c.inferOrder()
	g := c.dependencies()
	if cycle := g.cycle(); cycle != nil {
		c.serial.Violate("a cycle: %s", c.explain(cycle))
	}

	var acked, happened int
	for i, o := range ops {
		if c.happened[i] {
			happened++
		}
		if o.Outcome == history.OK && len(appended(o)) > 0 {
			acked++
			if final >= 0 {
				c.checkKept(o, ops[final])
			}
		}
	}
	if final < 0 {
		c.durable.Doubt("there was no final read")
	}
	for _, t := range []*verdict.Tally{&c.durable, &c.serial, &c.once} {
		t.Require("acknowledged appends", acked, verdict.Enough)
	}
	return []verdict.Finding{
		c.durable.Finding(verdict.Durable, name, "looked for the appends of %d acknowledged transactions in the final read", acked),
		c.serial.Finding(verdict.Serializable, name, "searched %d transactions on %d lists for cycles of dependencies and real time", happened, len(c.order)),
		c.once.Finding(verdict.AtMostOnce, name, "traced the elements of %d lists to %d attempted appends", len(c.order), len(c.writer)),
	}
}

// appended returns what o appended, if it happened.
func appended(o op) map[string]string {
	if o.Data.Declined || o.Outcome == history.Failed {
		return nil
	}
	return o.Data.Appends
}

// checkElements traces every element that was read to its append, and so finds
// out which transactions happened.
func (c *checker) checkElements() {
	blamed := map[entry]bool{}
	for i, o := range c.ops {
		if o.Outcome != history.OK {
			continue
		}
		c.happened[i] = true
		for key, list := range o.Data.Reads {
			for at, element := range list {
				e := entry{key, element}
				switch w, known := c.writer[e]; {
				case blamed[e]:
					continue
				case !known:
					c.serial.Violate("%s saw %s in %s, where nobody appended it", o.Label(), element, key)
				case appended(c.ops[w]) == nil:
					c.once.Violate("%s saw %s in %s, though %s was told that it wrote nothing", o.Label(), element, key, c.ops[w].Label())
				case slices.Contains(list[:at], element):
					c.once.Violate("%s saw %s twice in %s", o.Label(), element, key)
				default:
					c.happened[w] = true
					continue
				}
				blamed[e] = true
			}
		}
	}
}

// inferOrder finds each list's order of appends. A list that has no single
// order is reported and left out.
func (c *checker) inferOrder() {
	forked := map[string]bool{}
	for i, o := range c.ops {
		if !c.happened[i] {
			continue
		}
		for key, list := range o.Data.Reads {
			if element, ok := appended(o)[key]; ok {
				list = extended(list, element)
			}
			longest := c.order[key]
			switch n := min(len(list), len(longest)); {
			case forked[key]:
			case !slices.Equal(list[:n], longest[:n]):
				c.serial.Violate("%s was %v, but %v for %s", key, longest, list, o.Label())
				forked[key] = true
				delete(c.order, key)
			case len(list) > n:
				c.order[key] = list
			}
		}
	}
}

// dependencies returns what must come before what in any serial order. Since
// every append reads its list, a write-write dependency is also a write-read one.
func (c *checker) dependencies() graph {
	g := newGraph(len(c.ops))
	var spans []span
	for i, o := range c.ops {
		if !c.happened[i] {
			continue
		}
		spans = append(spans, span{node: i, start: o.Start, end: o.End, open: o.Outcome == history.Unknown})
		for _, key := range slices.Sorted(maps.Keys(o.Data.Reads)) {
			order, n := c.order[key], len(o.Data.Reads[key])
			if 0 < n && n <= len(order) {
				if w, ok := c.writer[entry{key, order[n-1]}]; ok {
					g.add(edge{from: w, to: i, kind: writeRead, key: key})
				}
			}
			if n < len(order) {
				if w, ok := c.writer[entry{key, order[n]}]; ok && w != i {
					g.add(edge{from: i, to: w, kind: readWrite, key: key})
				}
			}
		}
	}
	g.addRealTime(spans)
	return g
}

func (c *checker) checkKept(o, final op) {
	for key, element := range o.Data.Appends {
		if !slices.Contains(final.Data.Reads[key], element) {
			c.durable.Violate("%s added %s to %s, which ends as %v", o.Label(), element, key, final.Data.Reads[key])
		}
	}
}

func (c *checker) explain(cycle []edge) string {
	steps := make([]string, len(cycle))
	for i, e := range cycle {
		from, to := c.ops[e.from].Label(), c.ops[e.to].Label()
		switch e.kind {
		case writeRead:
			steps[i] = fmt.Sprintf("%s wrote the %s that %s read", from, e.key, to)
		case readWrite:
			steps[i] = fmt.Sprintf("%s read %s before %s added to it", from, e.key, to)
		case realTime:
			steps[i] = fmt.Sprintf("%s ended before %s began", from, to)
		}
	}
	return strings.Join(steps, "; ")
}
