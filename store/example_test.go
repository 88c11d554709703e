package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
)

// A service embeds a store, owns a range of it, and keeps a local copy.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "rangestore")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	// One node and no ports. Add Peer, Join and Expect for a cluster.
	s, err := store.Open(store.Options{Dir: filepath.Join(dir, "data")})
	check(err)
	defer func() { check(s.Close()) }()
	c := s.Client()

	session, err := c.NewSession(ctx, "billing-1", 10*time.Second)
	check(err)
	defer func() { check(session.Close()) }()
	lease, err := session.Acquire(ctx, kv.Prefix("orders/"))
	check(err)
	written, err := lease.Put(ctx, []byte("orders/42"), []byte("paid"))
	check(err)

	// Once the owner has lost its range, the store refuses its writes.
	check(c.Revoke(ctx, kv.Prefix("orders/")))
	_, err = lease.Put(ctx, []byte("orders/42"), []byte("late"))
	fmt.Println("fenced:", errors.Is(err, kv.ErrFenced))

	orders, err := replica.Open(c, kv.Prefix("orders/"), replica.Options{Dir: filepath.Join(dir, "orders")})
	check(err)
	defer func() { check(orders.Close()) }()
	check(orders.WaitFor(ctx, written.LSN))
	order, err := orders.Get([]byte("orders/42"))
	check(err)
	fmt.Printf("%s: %s\n", order.Key, order.Value)
	// Output:
	// fenced: true
	// orders/42: paid
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
