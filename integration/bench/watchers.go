package main

import (
	"context"
	"errors"
	"sync"
)

// watching runs use while each part has a watcher, once they have all begun. They
// share a new client of the given members, and tell changed how many keys each
// event changed. A watcher's failure ends use's context.
func (c *cluster) watching(ctx context.Context, members []*member, parts []dataset, changed func(keys int), use func(context.Context) error) error {
	return c.using(members, func(client conn) error {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		begun := make(chan struct{}, len(parts))
		for _, part := range parts {
			running.Go(func() {
				begin := sync.OnceFunc(func() { begun <- struct{}{} })
				for keys, err := range client.watch(ctx, part.span()) {
					if err != nil {
						cancel(err)
						return
					}
					if begin(); keys > 0 {
						changed(keys)
					}
				}
			})
		}
		for range parts {
			if _, err := receive(ctx, begun); err != nil {
				return err
			}
		}
		return errors.Join(use(ctx), context.Cause(ctx))
	})
}

// receive waits for a value, but not for ever.
func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}
