package storetest

import "slices"

// Partition splits the nodes into groups that cannot reach each other, and lifts
// earlier cuts. The nodes that are not named form one more group. Connections
// between groups break and new ones are refused; clients still reach every node.
func (c *Cluster) Partition(groups ...[]int) {
	c.logger.Info("storetest: partition", "groups", groups)
	groupOf := func(i int) int {
		return slices.IndexFunc(groups, func(group []int) bool { return slices.Contains(group, i) })
	}
	routes := c.routes(func(r route) bool { return groupOf(r.from) != groupOf(r.to) })
	c.network.change(func(f *faults) { f.cut = routes })
}

// Isolate cuts a node off from all others, on top of any other faults.
func (c *Cluster) Isolate(i int) {
	c.logger.Info("storetest: isolate", "node", i)
	routes := c.routes(func(r route) bool { return r.from == i || r.to == i })
	c.network.change(func(f *faults) { f.cut = append(f.cut, routes...) })
}

// Cut is a one-way partition: from can no longer call to, which can still call
// from and get its answers.
func (c *Cluster) Cut(from, to int) {
	c.logger.Info("storetest: cut", "from", from, "to", to)
	c.network.change(func(f *faults) { f.cut = append(f.cut, route{from, to}) })
}

// Hold delays all that from sends to to, calls and answers alike, until
// [Cluster.Heal]. Neither node gets an error other than its own timeouts.
func (c *Cluster) Hold(from, to int) {
	c.logger.Info("storetest: hold", "from", from, "to", to)
	c.network.change(func(f *faults) { f.held = append(f.held, route{from, to}) })
}

// Freeze makes a node look paused: its traffic with other nodes, and what remote
// clients send it, is held until [Cluster.Heal]. Its own timers still run.
func (c *Cluster) Freeze(i int) {
	c.logger.Info("storetest: freeze", "node", i)
	routes := append(c.routes(func(r route) bool { return r.from == i || r.to == i }), route{outside, i})
	c.network.change(func(f *faults) { f.held = append(f.held, routes...) })
}

// Heal lifts every fault, and delivers what was held.
func (c *Cluster) Heal() {
	c.logger.Info("storetest: heal")
	c.network.change(func(f *faults) { *f = faults{} })
}

// routes returns the routes between different nodes that match.
func (c *Cluster) routes(match func(route) bool) []route {
	var routes []route
	for from := range c.Len() {
		for to := range c.Len() {
			if r := (route{from, to}); from != to && match(r) {
				routes = append(routes, r)
			}
		}
	}
	return routes
}
