package etcdapi_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

// patience bounds a test's calls. It is far more than a working cluster needs.
const patience = 30 * time.Second

// start returns a cluster that serves etcd's API.
func start(t *testing.T, opts storetest.Options) *storetest.Cluster {
	t.Helper()
	opts.APIs = []server.API{etcdapi.New()}
	return storetest.New(t, opts)
}

// connect returns an etcd client of the endpoints, which is closed with the test.
func connect(t *testing.T, endpoints ...string) *clientv3.Client {
	t.Helper()
	c, err := connectWith(t, clientv3.Config{Endpoints: endpoints})
	check(t, err)
	return c
}

func connectWith(t *testing.T, cfg clientv3.Config) (*clientv3.Client, error) {
	cfg.Logger, cfg.DialTimeout = zap.NewNop(), patience
	c, err := clientv3.New(cfg)
	if err == nil {
		t.Cleanup(func() { _ = c.Close() }) // reports its own cancellation
	}
	return c, err
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError takes etcd's errors in either form: the client's, or gRPC's.
func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(rpctypes.Error(got), rpctypes.Error(want)) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}
