package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/owner"
)

const (
	// maxDeliveries is how many transfers a range delivers at a time.
	maxDeliveries = 16
	// A delivery that takes longer than deliveryTimeout, or fails, stays in the
	// outbox, and is made again after retryPause.
	deliveryTimeout = 2 * time.Second
	retryPause      = 250 * time.Millisecond
)

// courier knows where in a range there may be transfers to deliver.
type courier struct {
	wake chan struct{}

	mu       sync.Mutex
	prefixes map[string]bool // at most one for each account
}

func (c *courier) add(prefix string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prefixes[prefix] = true
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *courier) take() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.prefixes
	c.prefixes = map[string]bool{}
	return taken
}

// alertCourier follows a write to an outbox. If r has no courier yet, the first
// scan of the one to come will see the write.
func (l *ledger) alertCourier(r *owner.Range, account string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c := l.couriers[r]; c != nil {
		c.add(string(key(account, outboxKey)))
	}
}

// deliverFrom is the group's function: it empties the outboxes of r for as long
// as this instance owns it.
func (l *ledger) deliverFrom(ctx context.Context, r *owner.Range) error {
	c := &courier{wake: make(chan struct{}, 1), prefixes: map[string]bool{}}
	l.mu.Lock()
	l.couriers[r] = c
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.couriers, r)
	}()

	c.add(prefix) // earlier owners may have left transfers anywhere
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-c.wake:
		}
		if err := l.round(ctx, r, c); err != nil && ctx.Err() == nil {
			return err
		}
	}
}

// round tries each waiting transfer once. It fails only if r cannot be read.
func (l *ledger) round(ctx context.Context, r *owner.Range, c *courier) error {
	var deliveries errgroup.Group
	deliveries.SetLimit(maxDeliveries)
	defer func() {
		if err := deliveries.Wait(); err != nil && ctx.Err() == nil {
			l.log.Warn("a delivery will be repeated", "error", err)
			select {
			case <-time.After(retryPause):
			case <-ctx.Done():
			}
		}
	}()
	for place := range c.take() {
		for item, err := range r.Scan(ctx, kv.Prefix(place)) {
			if errors.Is(err, kv.ErrFenced) {
				return nil // the next owner carries on
			} else if err != nil {
				return err
			}
			if !bytes.Contains(item.Key, []byte("/"+outboxKey)) {
				continue
			}
			var t transfer
			if err := json.Unmarshal(item.Value, &t); err != nil {
				return fmt.Errorf("%s: %w", item.Key, err)
			}
			deliveries.Go(func() error {
				err := l.deliver(ctx, r, t)
				if err != nil {
					l.alertCourier(r, t.From)
				}
				return err
			})
		}
	}
	return nil
}

// deliver has the payee's owner make the credit, and then clears the outbox. After
// a crash between the two, the credit is asked for again, and not made again.
func (l *ledger) deliver(ctx context.Context, r *owner.Range, t transfer) error {
	holder, ok := l.table.Owner(key(t.To, ""))
	if !ok {
		return fmt.Errorf("%s has no owner", t.To)
	}
	url := fmt.Sprintf("http://%s/accounts/%s/credits", holder.Address, t.To)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(t.encode()))
	if err != nil {
		return err
	}
	resp, err := l.peers.Do(req)
	if err != nil {
		return err
	}
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxBodySize))
	if err = errors.Join(err, resp.Body.Close()); err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s: %s", holder.Name, resp.Status, bytes.TrimSpace(answer))
	}
	_, err = r.Delete(ctx, key(t.From, outboxKey+t.ID))
	return err
}
