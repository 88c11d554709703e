package owner_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/owner"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "rangestore-example")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	s, err := store.Open(store.Options{Dir: dir}) // or client.Dial
	must(err)
	defer func() { must(s.Close()) }()

	opts := owner.Options{Group: "carts", Span: kv.Prefix("carts/"), Ranges: 8, Name: "web-1", Address: "web-1:80"}
	self, err := owner.Join(ctx, s.Client(), opts, func(ctx context.Context, _ *owner.Range) error {
		<-ctx.Done() // a range's background work goes here
		return nil
	})
	must(err)
	table, err := owner.OpenTable(s.Client(), "carts")
	must(err)
	defer func() { must(table.Close()) }()

	key := owner.Key("carts/", "alice")
	holder, err := table.Wait(ctx, key)
	must(err)
	if r, ok := self.Local(key); ok { // otherwise, forward to holder.Address
		_, err = r.Put(ctx, key, []byte("pears"))
		must(err)
		item, err := r.Get(ctx, key) // from the local copy
		must(err)
		fmt.Printf("%s has alice's %s\n", holder.Address, item.Value)
	}
	must(self.Leave(ctx))
	// Output: web-1:80 has alice's pears
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
