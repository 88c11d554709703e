package register

import (
	"context"
	"errors"

	"github.com/rangestore/rangestore/integration/jepsen/internal/workload"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// Store is a client of registers, in which "" stands for an absent key. An
// error must match [kv.ErrOutcomeUnknown] unless nothing was written.
type Store interface {
	Read(ctx context.Context, key string) (string, error)
	Write(ctx context.Context, key, value string) error
	// Swap writes value if the key holds expect, and returns what it held.
	Swap(ctx context.Context, key, expect, value string) (string, error)
	Close() error
}

// Dial returns a store that talks to these nodes only.
type Dial func(endpoints []string) (Store, error)

// native reaches the registers through rangestore's own client.
type native struct{ *client.Client }

func dialNative(endpoints []string) (Store, error) {
	c, err := client.Dial(client.Options{Endpoints: endpoints})
	switch {
	case err != nil:
		return nil, err
	case len(endpoints) == 1:
		return withPatientReads(native{c}, endpoints[0])
	default:
		return native{c}, nil
	}
}

func (n native) Read(ctx context.Context, key string) (string, error) {
	item, err := n.Get(ctx, []byte(key))
	if errors.Is(err, kv.ErrNotFound) {
		return "", nil
	}
	return string(item.Value), err
}

func (n native) Write(ctx context.Context, key, value string) error {
	_, err := n.Put(ctx, []byte(key), []byte(value))
	return err
}

func (n native) Swap(ctx context.Context, key, expect, value string) (string, error) {
	k := []byte(key)
	holds := kv.ValueIs(k, []byte(expect))
	if expect == "" {
		holds = kv.Absent(k)
	}
	res, err := n.Txn(ctx, kv.Txn{If: []kv.Compare{holds}, Then: []kv.Op{kv.Put(k, []byte(value))}, Else: []kv.Op{kv.Get(k)}})
	switch {
	case err != nil:
		return "", err
	case res.Succeeded:
		return expect, nil
	default:
		return valueIn(res), nil
	}
}

// valueIn returns the answer to a transaction of one get.
func valueIn(res kv.Result) string {
	if items := workload.Items(res, 0); len(items) > 0 {
		return string(items[0].Value)
	}
	return ""
}
