package store_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/storetest"
)

// A machine that starves a member is worth a warning, so a noisy cluster is tried
// again. What is logged as a matter of routine shows in every one.
func TestAHealthyClusterLogsNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("needs members that are not starved")
	}
	for range 3 {
		var noise string
		if ran := t.Run("cluster", func(t *testing.T) { noise = logUnderLoad(t) }); !ran || noise == "" {
			return
		}
		t.Log("a cluster logged:\n" + noise)
	}
	t.Error("every cluster logged something")
}

// logUnderLoad returns what a cluster logs at the default level once it has
// formed, while it does all its routine work and clients make mistakes.
func logUnderLoad(t *testing.T) string {
	var (
		mu     sync.Mutex
		logged strings.Builder
		logs   smallLog
	)
	read := func() string {
		mu.Lock()
		defer mu.Unlock()
		return logged.String()
	}
	registry, ctx := prometheus.NewRegistry(), within(t, patience)
	cluster := storetest.New(t, storetest.Options{Nodes: 3, Configure: func(i int, o *store.Options) {
		o.History, o.HistorySize, o.Metrics = time.Second, 64<<10, registry
		o.Logger = hclog.New(&hclog.LoggerOptions{Name: o.Name, Level: hclog.Info, Mutex: &mu, Output: &logged})
		logs.configure(i, o)
	}})
	eventually(t, func() error {
		if text := read(); strings.Count(text, "peer is up") < 6 || strings.Count(text, "has a leader") < 3 {
			return errors.New("the cluster is still starting:\n" + text)
		}
		return nil
	})
	atStart, c := read(), cluster.Client()

	copied, err := replica.Open(c, kv.Span{}, replica.Options{})
	must(t, err)
	defer func() { must(t, copied.Close()) }()
	session, err := c.NewSession(ctx, "load", time.Second)
	must(t, err)
	session.Abandon()
	session, err = c.NewSession(ctx, "owner", time.Minute)
	must(t, err)
	for i := range 10 {
		key := fmt.Sprint("owned/", i)
		lease, err := session.Acquire(ctx, kv.Prefix(key))
		must(t, err)
		if _, err := c.Put(ctx, []byte(key), nil); !errors.Is(err, kv.ErrLeased) {
			t.Fatalf("a write without a fence gave %v", err)
		}
		must(t, lease.Release(ctx))
		must(t, fill(ctx, c, key, 100, 100))
		must(t, c.Merge(ctx, []byte(key)))
	}
	must(t, session.Close())
	logs.outgrow(t, cluster, 0, 1, 2)
	wantMetrics(t, registry, map[string]float64{"session_expiries_total": some})
	eventually(t, func() error {
		ranges, err := c.Ranges(ctx, kv.Prefix("bulk/"))
		if must(t, err); ranges[0].Horizon == 0 {
			return errors.New("history is not being trimmed")
		}
		return nil
	})
	sameData(t, cluster)
	return strings.TrimPrefix(read(), atStart)
}
