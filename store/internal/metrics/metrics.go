// Package metrics names all that a node tells Prometheus. Names and labels are
// part of the product's interface, and docs/monitoring.md lists them.
//
// What is counted as it happens is in [Counters], and the rest is read at each
// scrape into a [Reading]. Every label takes its values from a fixed list.
package metrics

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/kv/kvpb"
)

const prefix = "rangestore_"

// Counters are touched once for each log entry, batch of queries or error, and
// never for a call that succeeds. They work whether or not they are registered.
type Counters struct {
	Commands, Queries, Expiries, LeaderChanges, CatchUps prometheus.Counter
	// These observe seconds.
	Commit, LogWrite, Apply, ReadRound prometheus.Histogram

	errors *prometheus.CounterVec
	all    []prometheus.Collector
}

// NewCounters returns counters at zero.
func NewCounters() *Counters {
	c := new(Counters)
	c.Commands = c.counter("commands_total", "Commands that this member committed as the leader.")
	c.Queries = c.counter("queries_total", "Reads and listings that this member evaluated, without streamed scans.")
	c.Expiries = c.counter("session_expiries_total", "Sessions that this member, as the leader, found silent past their TTL.")
	c.LeaderChanges = c.counter("leader_changes_total", "Times that this member learned of a leader, the first included.")
	c.CatchUps = c.counter("catch_ups_total", "Transfers that this member installed because it was behind the leader's log.")
	c.Commit = c.duration("commit", "Time from proposing a log entry until the leader has applied it.")
	c.LogWrite = c.duration("log_write", "Time to write to the Raft log and sync it.")
	c.Apply = c.duration("apply", "Time to apply a log entry.")
	c.ReadRound = c.duration("read_round", "Time to have a quorum confirm a batch of reads.")

	c.errors = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "errors_total", Help: "Attempts that this member answered with an error.",
	}, []string{"code"})
	c.all = append(c.all, c.errors)
	for code := range kvpb.Error_Code_name {
		if code != 0 { // a series that starts at 1 shows no increase
			c.errorsOf(kvpb.Error_Code(code))
		}
	}
	return c
}

func (c *Counters) counter(name, help string) prometheus.Counter {
	counter := prometheus.NewCounter(prometheus.CounterOpts{Name: prefix + name, Help: help})
	c.all = append(c.all, counter)
	return counter
}

func (c *Counters) duration(name, help string) prometheus.Histogram {
	histogram := prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + name + "_duration_seconds", Help: help,
		Buckets: prometheus.ExponentialBuckets(0.000125, 2, 17), // to 8 s, where a disk counts as stalled
	})
	c.all = append(c.all, histogram)
	return histogram
}

// CountError counts one answer that was an error.
func (c *Counters) CountError(e *kvpb.Error) { c.errorsOf(e.GetCode()).Inc() }

// errorsOf takes the code of a newer leader as callers do: as an unknown outcome.
func (c *Counters) errorsOf(code kvpb.Error_Code) prometheus.Counter {
	if _, known := kvpb.Error_Code_name[int32(code)]; !known || code == kvpb.Error_CODE_UNSPECIFIED {
		code = kvpb.Error_CODE_OUTCOME_UNKNOWN
	}
	return c.errors.WithLabelValues(strings.ToLower(strings.TrimPrefix(code.String(), "CODE_")))
}

// Register adds a member's metrics to a registry, all or none, and returns what
// takes them out again. The member's id tells them from those of other nodes in
// the process. Read is called at each scrape, even one that overlaps unregister.
func Register(registry prometheus.Registerer, member string, counters *Counters, read func() Reading) (unregister func(), err error) {
	registry = prometheus.WrapRegistererWith(prometheus.Labels{"member": member}, registry)
	c := &collector{counters, read}
	return func() { registry.Unregister(c) }, registry.Register(c)
}

type collector struct {
	counters *Counters
	read     func() Reading
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, counter := range c.counters.all {
		counter.Describe(descs)
	}
	for _, g := range new(Reading).gauges() {
		descs <- g.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	for _, counter := range c.counters.all {
		counter.Collect(metrics)
	}
	reading := c.read()
	for _, g := range reading.gauges() {
		metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, g.value, g.labels...)
		if err != nil {
			metric = prometheus.NewInvalidMetric(g.desc, err)
		}
		metrics <- metric
	}
}
