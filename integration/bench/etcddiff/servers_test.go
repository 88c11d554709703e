package etcddiff

import (
	"net/url"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/rangestore/rangestore/store/etcdapi"
	"github.com/rangestore/rangestore/store/server"
	"github.com/rangestore/rangestore/store/storetest"
)

// startEtcd runs a new etcd until the test ends, and returns its address. All
// that a client can observe is left at its default.
func startEtcd(t *testing.T) string {
	t.Helper()
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg := embed.NewConfig()
	cfg.Dir = t.TempDir()
	cfg.UnsafeNoFsync = true
	cfg.EnableGRPCGateway = false
	cfg.LogLevel = "panic" // say only why it ends the process
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = anyPort, anyPort
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = anyPort, anyPort
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	e, err := embed.StartEtcd(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	select {
	case <-e.Server.ReadyNotify():
	case <-time.After(patience):
		t.Fatal("etcd did not become ready")
	}
	return e.Clients[0].Addr().String()
}

// startRangestore runs a new store until the test ends, and returns its address.
func startRangestore(t *testing.T) string {
	t.Helper()
	return storetest.New(t, storetest.Options{APIs: []server.API{etcdapi.New()}}).Endpoints()[0]
}
