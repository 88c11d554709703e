package register

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// redial finds a restarted node soon, but gives a paused one time to answer.
var redial = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond},
	MinConnectTimeout: 10 * time.Second,
}

// patient is a store of one node that reads over bare gRPC. The client hangs up
// on a paused leader, and is back only once that knows itself deposed. These
// reads wait in its socket, and race with that news as it wakes.
type patient struct {
	Store
	conn *grpc.ClientConn
}

func withPatientReads(store Store, endpoint string) (Store, error) {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(redial), grpc.WithNoProxy())
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return patient{store, conn}, nil
}

func (p patient) Read(ctx context.Context, key string) (string, error) {
	txn, err := convert.TxnPB(&kv.Txn{Then: []kv.Op{kv.Get([]byte(key))}})
	if err != nil {
		return "", err
	}
	req := &kvpb.Request{Op: &kvpb.Request_Read{Read: &kvpb.Read{Txn: txn}}}
	resp, err := kvpb.NewStoreClient(p.conn).Call(ctx, req, grpc.WaitForReady(true))
	if err != nil {
		return "", err
	}
	return valueIn(convert.Result(resp.Lsn, resp.Txn)), nil
}

func (p patient) Close() error { return errors.Join(p.conn.Close(), p.Store.Close()) }
