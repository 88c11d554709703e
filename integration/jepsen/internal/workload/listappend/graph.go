package listappend

import (
	"cmp"
	"slices"
	"time"
)

// kind is the reason why one transaction precedes another.
type kind int

const (
	writeRead kind = iota // the second saw the first's append
	readWrite             // the first did not see the second's
	realTime              // the first ended before the second began
)

type edge struct {
	from, to int
	kind     kind
	key      string
}

// graph has the transactions as its first nodes. The rest are moments: a chain
// with a node for each answer, which lets real time cost a few edges for each
// transaction rather than one for each pair.
type graph struct {
	txns int
	out  [][]edge
}

// span is when a transaction ran. An open one may take effect after its end.
type span struct {
	node       int
	start, end time.Duration
	open       bool
}

func newGraph(txns int) graph { return graph{txns: txns, out: make([][]edge, 2*txns)} }

func (g graph) add(e edge) { g.out[e.from] = append(g.out[e.from], e) }

func (g graph) addRealTime(spans []span) {
	ended := slices.DeleteFunc(slices.Clone(spans), func(s span) bool { return s.open })
	slices.SortFunc(ended, func(a, b span) int { return cmp.Compare(a.end, b.end) })
	for i, s := range ended {
		g.add(edge{from: s.node, to: g.txns + i, kind: realTime})
		if i > 0 {
			g.add(edge{from: g.txns + i - 1, to: g.txns + i, kind: realTime})
		}
	}
	for _, s := range spans {
		before, _ := slices.BinarySearchFunc(ended, s.start, func(e span, t time.Duration) int { return cmp.Compare(e.end, t) })
		if before > 0 {
			g.add(edge{from: g.txns + before - 1, to: s.node, kind: realTime})
		}
	}
}

// cycle returns a short cycle of transactions, or nil if there is none.
func (g graph) cycle() []edge {
	entered, done := make([]bool, len(g.out)), make([]bool, len(g.out))
	var visit func(node int) []edge
	visit = func(node int) []edge {
		if done[node] {
			return nil
		}
		if entered[node] {
			return g.shortestCycle(node)
		}
		entered[node] = true
		for _, e := range g.out[node] {
			if found := visit(e.to); found != nil {
				return found
			}
		}
		done[node] = true
		return nil
	}
	for node := range g.txns {
		if found := visit(node); found != nil {
			return g.skipMoments(found)
		}
	}
	return nil
}

// shortestCycle returns the way from start back to it, which must exist, that
// passes the fewest transactions.
func (g graph) shortestCycle(start int) []edge {
	via := map[int]edge{}
	for layer := []int{start}; len(layer) > 0; {
		var next []int
		for i := 0; i < len(layer); i++ {
			for _, e := range g.out[layer[i]] {
				if _, reached := via[e.to]; reached {
					continue
				}
				via[e.to] = e
				if e.to < g.txns {
					next = append(next, e.to)
				} else {
					layer = append(layer, e.to)
				}
			}
		}
		layer = next
	}
	path := []edge{via[start]}
	for at := via[start].from; at != start; at = via[at].from {
		path = append(path, via[at])
	}
	slices.Reverse(path)
	return path
}

// skipMoments turns each passage of a cycle through moments into one edge.
func (g graph) skipMoments(cycle []edge) []edge {
	cycle = slices.DeleteFunc(cycle, func(e edge) bool { return e.from >= g.txns })
	for i := range cycle {
		cycle[i].to = cycle[(i+1)%len(cycle)].from
	}
	return cycle
}
