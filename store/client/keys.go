package client

import (
	"context"
	"fmt"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/convert"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
)

// ReadOption changes how a read is served. Without any, it is linearizable.
type ReadOption func(*readOptions)

type readOptions struct {
	at              uint64
	limit           int
	stale, keysOnly bool
}

// At reads the store as it was at lsn; 0 means the latest. The read fails with
// [kv.ErrTrimmed] if history does not reach back that far, and with
// [kv.ErrFutureLSN] if the store has not come that far.
func At(lsn uint64) ReadOption { return func(o *readOptions) { o.at = lsn } }

// Stale reads one member's copy without asking the leader. That needs no
// quorum, and may miss any number of recent writes.
func Stale() ReadOption { return func(o *readOptions) { o.stale = true } }

// KeysOnly leaves the values out of what Get or Scan returns.
func KeysOnly() ReadOption { return func(o *readOptions) { o.keysOnly = true } }

// Limit ends a Scan after n items; 0 means no limit.
func Limit(n int) ReadOption { return func(o *readOptions) { o.limit = n } }

func readOptionsOf(opts []ReadOption) readOptions {
	var o readOptions
	for _, opt := range opts {
		opt(&o)
	}
	return o
}

// Get returns the item stored under key, or [kv.ErrNotFound].
func (c *Client) Get(ctx context.Context, key []byte, opts ...ReadOption) (kv.Item, error) {
	o := readOptionsOf(opts)
	get := kv.Op{Kind: kv.OpGet, Key: key, KeysOnly: o.keysOnly}
	result, err := c.read(ctx, &kv.Txn{Then: []kv.Op{get}}, o)
	if err != nil {
		return kv.Item{}, err
	}
	if len(result.Ops) == 0 || len(result.Ops[0].Items) == 0 {
		return kv.Item{}, fmt.Errorf("key %.64q: %w", key, kv.ErrNotFound)
	}
	return result.Ops[0].Items[0], nil
}

// Read runs a transaction that writes nothing. Unlike [Client.Txn], it can be
// served [At] a past LSN or [Stale].
func (c *Client) Read(ctx context.Context, txn kv.Txn, opts ...ReadOption) (kv.Result, error) {
	o := readOptionsOf(opts)
	if o.keysOnly || o.limit != 0 {
		return kv.Result{}, fmt.Errorf("%w: in a transaction, KeysOnly and Limit are set on each operation", kv.ErrInvalid)
	}
	return c.read(ctx, &txn, o)
}

func (c *Client) read(ctx context.Context, txn *kv.Txn, o readOptions) (kv.Result, error) {
	pb, err := convert.TxnPB(txn)
	if err != nil {
		return kv.Result{}, err
	}
	read := &kvpb.Read{Txn: pb, At: o.at, Stale: o.stale}
	return resultOf(c.do(ctx, &kvpb.Request{Op: &kvpb.Request_Read{Read: read}}, nil))
}

// Put stores value under key. It fails with [kv.ErrLeased] if the key's range
// is leased or guarded; its owner writes with [Lease.Put].
func (c *Client) Put(ctx context.Context, key, value []byte) (kv.Result, error) {
	return c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Put(key, value)}})
}

// Delete removes key. An absent key is no error: the result's one operation
// counts what was deleted.
func (c *Client) Delete(ctx context.Context, key []byte) (kv.Result, error) {
	return c.Txn(ctx, kv.Txn{Then: []kv.Op{kv.Delete(key)}})
}

// Txn runs a transaction. A compare that fails is no error: the result says
// which branch ran. If no branch could write, it is served as a linearizable read.
func (c *Client) Txn(ctx context.Context, txn kv.Txn) (kv.Result, error) {
	req, err := txnRequest(&txn, nil)
	if err != nil {
		return kv.Result{}, err
	}
	return resultOf(c.do(ctx, req, nil))
}

// txnRequest adds the fence of lease, unless that is nil.
func txnRequest(txn *kv.Txn, lease *Lease) (*kvpb.Request, error) {
	pb, err := convert.TxnPB(txn)
	if err != nil {
		return nil, err
	}
	if lease != nil {
		pb.Fences = append(pb.Fences, lease.wireFence)
	}
	req := new(kvpb.Request)
	if backend.Writes(pb) {
		req.Op = &kvpb.Request_Txn{Txn: pb}
	} else {
		req.Op = &kvpb.Request_Read{Read: &kvpb.Read{Txn: pb}}
	}
	return req, nil
}

func resultOf(resp *kvpb.Response, err error) (kv.Result, error) {
	if err != nil {
		return kv.Result{}, err
	}
	return convert.Result(resp.GetLsn(), resp.GetTxn()), nil
}
