package replica_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
)

// A service reads its feature flags from memory, and still sees its own writes.
func Example() {
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "rangestore")
	must(err)
	defer func() { must(os.RemoveAll(dir)) }()
	s, err := store.Open(store.Options{Dir: dir})
	must(err)
	defer func() { must(s.Close()) }()
	c := s.Client() // or client.Dial, for a store on other machines

	flags, err := replica.Open(c, kv.Prefix("flags/"), replica.Options{}) // with a Dir, it outlives the process
	must(err)
	defer func() { must(flags.Close()) }()

	written, err := c.Put(ctx, []byte("flags/dark-mode"), []byte("on"))
	must(err)
	must(flags.WaitFor(ctx, written.LSN))
	for item, err := range flags.Scan(kv.Span{}) {
		must(err)
		fmt.Printf("%s is %s\n", item.Key, item.Value)
	}
	// Output: flags/dark-mode is on
}
