package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
)

// embedded opens a store of one node in a temporary directory.
func embedded() (c *client.Client, remove func()) {
	dir, err := os.MkdirTemp("", "rangestore-example")
	must(err)
	s, err := store.Open(store.Options{Dir: dir})
	must(err)
	return s.Client(), func() { must(errors.Join(s.Close(), os.RemoveAll(dir))) }
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	c, remove := embedded() // or client.Dial, for a store on other machines
	defer remove()
	ctx := context.Background()

	for _, fruit := range []string{"pear", "apple"} {
		_, err := c.Put(ctx, []byte("fruit/"+fruit), []byte("ripe"))
		must(err)
	}
	for item, err := range c.Scan(ctx, kv.Prefix("fruit/")) {
		must(err)
		fmt.Printf("%s is %s\n", item.Key, item.Value)
	}
	_, err := c.Get(ctx, []byte("fruit/plum"))
	fmt.Println(errors.Is(err, kv.ErrNotFound))
	// Output:
	// fruit/apple is ripe
	// fruit/pear is ripe
	// true
}

func ExampleDial() {
	c, err := client.Dial(client.Options{Endpoints: []string{"127.0.0.1:7420", "127.0.0.1:7430", "127.0.0.1:7440"}})
	must(err)
	defer func() { must(c.Close()) }()

	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	switch _, err := c.Put(ctx, []byte("greeting"), []byte("hello")); {
	case err == nil:
		fmt.Println("written")
	case errors.Is(err, kv.ErrOutcomeUnknown):
		fmt.Println("maybe written:", err)
	default:
		fmt.Println("not written:", err)
	}
}

func ExampleClient_Txn() {
	c, remove := embedded()
	defer remove()

	key := []byte("users/ada")
	for _, email := range []string{"ada@example.com", "impostor@example.com"} {
		result, err := c.Txn(context.Background(), kv.Txn{
			If:   []kv.Compare{kv.Absent(key)},
			Then: []kv.Op{kv.Put(key, []byte(email)), kv.Add([]byte("user-count"), 1)},
			Else: []kv.Op{kv.Get(key)},
		})
		must(err)
		if result.Succeeded {
			fmt.Printf("created user number %s\n", result.Ops[1].Items[0].Value)
		} else {
			fmt.Printf("taken by %s\n", result.Ops[0].Items[0].Value)
		}
	}
	// Output:
	// created user number 1
	// taken by ada@example.com
}

func ExampleSession_Acquire() {
	c, remove := embedded()
	defer remove()
	ctx := context.Background()

	session, err := c.NewSession(ctx, "billing-1", 10*time.Second)
	must(err)
	defer func() { must(session.Close()) }()
	lease, err := session.Acquire(ctx, kv.Prefix("orders/"))
	must(err)

	_, err = lease.Put(ctx, []byte("orders/42"), []byte("paid"))
	fmt.Println("the owner writes:", err == nil)
	_, err = c.Put(ctx, []byte("orders/42"), []byte("void"))
	fmt.Println("others are refused:", errors.Is(err, kv.ErrLeased))

	must(c.Revoke(ctx, kv.Prefix("orders/")))
	_, err = lease.Put(ctx, []byte("orders/42"), []byte("late"))
	fmt.Println("a replaced owner is fenced:", errors.Is(err, kv.ErrFenced))
	// Output:
	// the owner writes: true
	// others are refused: true
	// a replaced owner is fenced: true
}

func ExampleLease_Transfer() {
	c, remove := embedded()
	defer remove()
	ctx := context.Background()

	blue, err := c.NewSession(ctx, "blue", 10*time.Second)
	must(err)
	green, err := c.NewSession(ctx, "green", 10*time.Second)
	must(err)
	defer func() { must(errors.Join(blue.Close(), green.Close())) }()

	old, err := blue.Acquire(ctx, kv.Prefix("orders/"))
	must(err)
	fence, err := old.Transfer(ctx, green.ID())
	must(err)
	lease, err := green.Adopt(ctx, fence)
	must(err)
	fmt.Println(lease.Span(), lease.Fence().Epoch > old.Fence().Epoch)
	// Output: ["orders/", "orders0") true
}
