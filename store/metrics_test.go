package store_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

// scrape sums the series of some members, or of all, under names such as "keys"
// and "ranges/leased". A histogram gives its count.
func scrape(t *testing.T, registry prometheus.Gatherer, members ...string) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	must(t, err)
	sums := map[string]float64{}
	for _, family := range families {
		for _, m := range family.Metric {
			name, wanted := strings.TrimPrefix(family.GetName(), "rangestore_"), len(members) == 0
			for _, label := range m.Label {
				if label.GetName() != "member" {
					name += "/" + label.GetValue()
				} else if slices.Contains(members, label.GetValue()) {
					wanted = true
				}
			}
			if wanted {
				sums[name] += m.Gauge.GetValue() + m.Counter.GetValue() + float64(m.Histogram.GetSampleCount())
			}
		}
	}
	return sums
}

// some stands for any value above zero.
const some = -1

func wantMetrics(t *testing.T, registry prometheus.Gatherer, want map[string]float64, members ...string) {
	t.Helper()
	eventually(t, func() (err error) {
		all := scrape(t, registry, members...)
		for name, value := range want {
			if got, exists := all[name]; !exists || got != value && (value != some || !(got > 0)) {
				err = errors.Join(err, fmt.Errorf("%s is %v (exists: %v), want %v", name, got, exists, value))
			}
		}
		return err
	})
}

func TestMetricsTellWhatTheClusterDoes(t *testing.T) {
	t.Parallel()
	registry, ctx := prometheus.NewPedanticRegistry(), within(t, patience)
	cluster := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(_ int, o *store.Options) { o.Metrics = registry }})
	other, _ := othersThan(cluster.Leader())
	c, id := cluster.Store(other).Client(), cluster.Store(other).ID()
	before := scrape(t, registry)

	session, err := c.NewSession(ctx, "holder", time.Hour)
	must(t, err)
	lease, err := session.Acquire(ctx, kv.Prefix("a/"))
	must(t, err)
	must(t, c.Guard(ctx, kv.Prefix("g/")))
	must(t, fill(ctx, c, "k", 10, 8))
	stale := lease.Fence()
	stale.Epoch--
	if _, err := c.Txn(ctx, kv.Txn{Fences: []kv.Fence{stale}, Then: []kv.Op{kv.Put([]byte("a/1"), nil)}}); !errors.Is(err, kv.ErrFenced) {
		t.Fatalf("a stale fence gave %v", err)
	}
	silent, err := c.NewSession(ctx, "silent", time.Second)
	must(t, err)
	silent.Abandon()
	wantMetrics(t, registry, map[string]float64{
		"is_leader": 1, "has_leader": 3, "errors_total/fenced": 1, "errors_total/overloaded": 0, "session_expiries_total": some,
		"commands_total": some, "commit_duration_seconds": some, "silent_members/voter": 0,
	})
	latest, err := c.Read(ctx, kv.Txn{})
	must(t, err)
	wantMetrics(t, registry, map[string]float64{
		"lsn": float64(latest.LSN), "term": some, "members/voter": 3, "members/learner": 0, "leader_changes_total": some,
		"ranges/leased": 1, "ranges/guarded": 1, "ranges/open": 3, "keys": 10, "data_bytes": 100, "sessions": 1,
		"history_bytes": some, "history_budget_bytes": 1 << 30, "errors_total/fenced": 1, "queries_total": some, "calls_in_flight": 0,
		"log_write_duration_seconds": some, "apply_duration_seconds": some, "read_round_duration_seconds": some,
		"raft_log_bytes": some, "directory_bytes": some, "disk_free_bytes": some, "disk_size_bytes": some, "disk_problem": 0,
	}, id)

	for event, err := range c.Follow(ctx, kv.Prefix("k"), rangefollow.Options{From: rangefollow.Since(latest.LSN + 1)}) {
		if must(t, err); event.Kind == rangefollow.KindMark {
			wantMetrics(t, registry, map[string]float64{"followers": 1, "follower_lag_seconds": 0}, id)
			put(t, c, "k0", "the loop does not come round to this")
			wantMetrics(t, registry, map[string]float64{"follower_lag_seconds": some}, id)
			break
		}
	}
	if after := scrape(t, registry); len(after) != len(before) {
		t.Errorf("there were %d kinds of series, and now there are %d", len(before), len(after))
	}

	if testing.Short() {
		return
	}
	cluster.Stop(other)
	wantMetrics(t, registry, map[string]float64{"has_leader": 2, "silent_members/voter": 1})
	next, _ := othersThan(other)
	cluster.Stop(next)
	wantMetrics(t, registry, map[string]float64{"has_leader": 0, "is_leader": 0, "keys": 10})
}

func TestMetricsComeAndGoWithTheNode(t *testing.T) {
	t.Parallel()
	registry, dir := prometheus.NewPedanticRegistry(), t.TempDir()
	for range 2 {
		s := open(t, store.Options{Dir: dir, Metrics: registry})
		put(t, s.Client(), "k", "v")
		wantMetrics(t, registry, map[string]float64{"keys": 1}, s.ID())
		closed := make(chan error, 1)
		go func() { closed <- s.Close() }()
		for left := 1; left > 0; left = len(scrape(t, registry)) { // scrapes overlap the closing
			if len(closed) > 0 && len(scrape(t, registry)) > 0 {
				t.Fatal("a closed node still has metrics")
			}
		}
		must(t, <-closed)
	}

	registry = prometheus.NewPedanticRegistry()
	must(t, registry.Register(prometheus.NewGauge(prometheus.GaugeOpts{Name: "rangestore_keys", Help: "The host's own."})))
	if _, err := store.Open(store.Options{Dir: dir, Metrics: registry}); err == nil || !strings.Contains(err.Error(), "rangestore_keys") {
		t.Fatalf("a clash of names gave %v", err)
	}
	wantValue(t, open(t, store.Options{Dir: dir}).Client(), "k", "v")
	for name := range scrape(t, prometheus.DefaultGatherer) {
		if !strings.HasPrefix(name, "go_") && !strings.HasPrefix(name, "process_") {
			t.Errorf("the global registry has %s", name)
		}
	}
}

func TestTheManualAndTheAlertsNameTheMetricsThatThereAre(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewPedanticRegistry()
	open(t, store.Options{Metrics: registry})
	families, err := registry.Gather()
	must(t, err)
	if problems, err := promlint.NewWithMetricFamilies(families).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("promlint says %v, %v", problems, err)
	}
	var names []string
	for _, family := range families {
		names = append(names, family.GetName())
	}
	find := func(path, pattern string) []string {
		text, err := os.ReadFile(path)
		must(t, err)
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(pattern).FindAllString(string(text), -1))))
	}
	if documented := find("../docs/monitoring.md", `rangestore_\w+`); !slices.Equal(documented, names) {
		t.Errorf("the manual names\n%v\nand there are\n%v", documented, names)
	}
	series := scrape(t, registry)
	asScraped := regexp.MustCompile(`rangestore_(\w+)\{\w+="(\w+)"\}`)
	for _, used := range find("../docs/examples/alerts.yml", `rangestore_\w+(\{[^}]*\})?`) {
		if _, exists := series[strings.TrimPrefix(asScraped.ReplaceAllString(used, "$1/$2"), "rangestore_")]; !exists {
			t.Errorf("an alert uses %s, which does not exist", used)
		}
	}
}

func TestAlertsFireOnTroubleOnly(t *testing.T) {
	t.Parallel()
	named := os.Getenv("RANGESTORE_TEST_PROMTOOL")
	promtool, err := exec.LookPath(cmp.Or(named, "promtool"))
	if testing.Short() || err != nil && named == "" {
		t.Skip("needs promtool, and not -short")
	}
	must(t, err)
	for _, args := range [][]string{
		{"check", "rules", "../docs/examples/alerts.yml"},
		{"test", "rules", "../docs/examples/alerts_test.yml"},
	} {
		if out, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
