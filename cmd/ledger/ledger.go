package main

import (
	"context"
	"errors"
	"hash/crc32"
	"net/http"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	group = "ledger"
	// prefix carries the version of the keys' layout. A program with another
	// would disagree about the group's span, and be refused.
	prefix = "ledger/v1/"
	ranges = 12
)

// ledger is one instance of the group.
type ledger struct {
	name     string
	log      hclog.Logger
	instance *owner.Instance
	table    *owner.Table
	peers    http.Client

	// locks order the changes of each account. Nobody else can write it, so under
	// its lock a plain read and a plain write are enough.
	locks [256]sync.Mutex

	mu       sync.Mutex
	couriers map[*owner.Range]*courier
}

// join enters the group as the instance that opts describe.
func join(ctx context.Context, c *client.Client, opts owner.Options) (*ledger, error) {
	table, err := owner.OpenTable(c, group)
	if err != nil {
		return nil, err
	}
	l := &ledger{
		name: opts.Name, log: opts.Logger, table: table, couriers: map[*owner.Range]*courier{},
		peers: http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxDeliveries}, Timeout: deliveryTimeout},
	}
	opts.Group, opts.Span, opts.Ranges, opts.Standby = group, kv.Prefix(prefix), ranges, true
	if l.instance, err = owner.Join(ctx, c, opts, l.deliverFrom); err != nil {
		return nil, errors.Join(err, table.Close())
	}
	return l, nil
}

func (l *ledger) close() error {
	defer l.peers.CloseIdleConnections()
	return errors.Join(l.instance.Close(), l.table.Close())
}

func (l *ledger) lock(account string) (unlock func()) {
	lock := &l.locks[crc32.ChecksumIEEE([]byte(account))%uint32(len(l.locks))]
	lock.Lock()
	return lock.Unlock
}
