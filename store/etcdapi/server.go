package etcdapi

import (
	"context"
	"errors"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/store/internal/extension"
	"github.com/rangestore/rangestore/store/server"
)

const (
	// electionPatience is how long a call waits for a cluster that cannot take it.
	// etcd's clients do not send a write again, and count on the server to wait.
	electionPatience = 7 * time.Second
	retryInterval    = 25 * time.Millisecond
)

// New returns etcd's API, for [server.Options]. Several servers may share it.
func New() server.API { return newAPI(watchProgressInterval) }

func newAPI(progressInterval time.Duration) (opaque server.API) {
	*hidden.Of(&opaque) = api{progressInterval: progressInterval}
	return opaque
}

type api struct{ progressInterval time.Duration }

func (a api) Register(r grpc.ServiceRegistrar, host extension.Host) {
	m := &member{Host: host, local: hidden.Of(host.Store).Local, id: numberOf(host.Store.ID())}
	r = screen{r, m}
	pb.RegisterLeaseServer(r, leaseServer{member: m})
	pb.RegisterClusterServer(r, clusterServer{member: m})
	pb.RegisterMaintenanceServer(r, maintenanceServer{member: m})
	pb.RegisterAuthServer(r, authServer{member: m})
	pb.RegisterKVServer(r, kvServer{member: m})
	pb.RegisterWatchServer(r, &watchServer{member: m, progressInterval: a.progressInterval})
}

// member is one node as all of etcd's services see it.
type member struct {
	extension.Host
	local backend.Local
	id    uint64
}

// call runs one request with the caller's rights, and returns the store's own
// errors. It tries again only after an answer which says that nothing was done.
func (m *member) call(ctx context.Context, req *kvpb.Request) (resp *kvpb.Response, err error) {
	b, answer := m.BackendOf(ctx), make(chan *kvpb.Response, 1)
	err = m.persist(ctx, func() error {
		b.Call(req, func(resp *kvpb.Response) { answer <- resp })
		select {
		case resp = <-answer:
			return backend.DecodeError(resp.GetError())
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	return resp, err
}

// persist repeats an attempt while the cluster is unavailable, as in an election.
func (m *member) persist(ctx context.Context, attempt func() error) error {
	var since time.Time
	for {
		err := attempt()
		if !errors.Is(err, kv.ErrUnavailable) || errors.Is(err, kv.ErrOverloaded) {
			return err
		}
		if since.IsZero() {
			since = time.Now()
		}
		switch {
		case m.Store.Err() != nil:
			return rpctypes.ErrGRPCStopped
		case m.lacksLeader(ctx):
			return err
		case time.Since(since) > electionPatience:
			if m.local.HasLeader() && !errors.Is(err, backend.ErrNoSpace) { // etcd has no word for the cause
				return backend.ToStatus(backend.EncodeError(err))
			}
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
