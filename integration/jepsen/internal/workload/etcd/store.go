package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/rangestore/rangestore/integration/jepsen/internal/history"
	"github.com/rangestore/rangestore/kv"
)

// redial finds a restarted node before the next fault. gRPC's default backs off for minutes.
var redial = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1, MaxDelay: 100 * time.Millisecond},
	MinConnectTimeout: 10 * time.Second,
}

func dial(endpoints []string) (*clientv3.Client, error) {
	options := []grpc.DialOption{grpc.WithConnectParams(redial), grpc.WithNoProxy()}
	return clientv3.New(clientv3.Config{Endpoints: endpoints, DialOptions: options, Logger: zap.NewNop()})
}

// write is an attempt to store a value that no other attempt has.
type write struct {
	key, value string
	// A swap whose compare was false has failed.
	outcome history.Outcome
	// revision is set if the outcome is OK.
	revision int64
}

type writes struct {
	mu  sync.Mutex
	all []write
}

func (w *writes) add(attempt write) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.all = append(w.all, attempt)
}

// store reaches the registers through clientv3, and notes every write.
type store struct {
	*clientv3.Client
	writes *writes
}

func (s store) Read(ctx context.Context, key string) (string, error) {
	resp, err := s.Get(ctx, key)
	if err != nil || len(resp.Kvs) == 0 {
		return "", err
	}
	return string(resp.Kvs[0].Value), nil
}

func (s store) Write(ctx context.Context, key, value string) error {
	resp, err := s.Put(ctx, key, value)
	if err != nil {
		return s.unanswered(key, value, err)
	}
	s.writes.add(write{key, value, history.OK, resp.Header.Revision})
	return nil
}

func (s store) Swap(ctx context.Context, key, expect, value string) (string, error) {
	holds := clientv3.Compare(clientv3.Value(key), "=", expect)
	if expect == "" {
		holds = clientv3.Compare(clientv3.CreateRevision(key), "=", 0)
	}
	// Requiring a leader draws refusals, which must be true.
	resp, err := s.Txn(clientv3.WithRequireLeader(ctx)).If(holds).Then(clientv3.OpPut(key, value)).Else(clientv3.OpGet(key)).Commit()
	if err != nil {
		return "", s.unanswered(key, value, err)
	}
	if resp.Succeeded {
		s.writes.add(write{key, value, history.OK, resp.Header.Revision})
		return expect, nil
	}
	s.writes.add(write{key: key, value: value, outcome: history.Failed})
	for _, answer := range resp.Responses {
		if found := answer.GetResponseRange().GetKvs(); len(found) > 0 {
			return string(found[0].Value), nil
		}
	}
	return "", nil
}

// unanswered takes at their word the errors by which etcd says that it did not
// propose a write. After any other the outcome is unknown.
func (s store) unanswered(key, value string, err error) error {
	if !errors.Is(err, rpctypes.ErrNoLeader) && !errors.Is(err, rpctypes.ErrTooManyRequests) {
		err = fmt.Errorf("%w: %w", kv.ErrOutcomeUnknown, err)
	}
	s.writes.add(write{key: key, value: value, outcome: history.OutcomeOf(err)})
	return err
}
