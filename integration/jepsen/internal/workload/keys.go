package workload

import (
	"context"
	"fmt"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// Key formats a key under the workload's prefix.
func (e *Env) Key(format string, args ...any) []byte {
	return fmt.Appendf([]byte(e.Prefix()), format, args...)
}

// SplitAt puts a range boundary at each key.
func SplitAt(ctx context.Context, c *client.Client, keys [][]byte) error {
	return Retry(ctx, func(ctx context.Context) error { return c.Split(ctx, keys...) })
}

// ScanPrefix returns the items under prefix, all as of one LSN.
func ScanPrefix(ctx context.Context, c *client.Client, prefix string) ([]kv.Item, error) {
	var items []kv.Item
	for item, err := range c.Scan(ctx, kv.Prefix(prefix)) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// Items returns what operation i of a transaction found, or nothing if the result
// has no such operation. A broken store can give one request the answer to
// another, and that is for a checker to find, not for a panic.
func Items(res kv.Result, i int) []kv.Item {
	if i < 0 || i >= len(res.Ops) {
		return nil
	}
	return res.Ops[i].Items
}
