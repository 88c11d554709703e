package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rangestore/rangestore/internal/jsonform"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/store/client"
)

// abandonedMark is the metadata of a session that `lease acquire` opened. No
// process looks after such a session, so whoever ends its lease ends it too.
const abandonedMark = "rangestore lease acquire"

type leaseCmd struct {
	Acquire leaseAcquireCmd `cmd:"" help:"Lease a prefix and print the fence. Nothing renews the lease."`
	Renew   leaseRenewCmd   `cmd:"" help:"Restart a lease's TTL."`
	Release leaseReleaseCmd `cmd:"" help:"Give a lease up."`
	Revoke  leaseRevokeCmd  `cmd:"" help:"End every lease that overlaps a prefix, whoever holds it."`
	Job     leaseRunCmd     `cmd:"" name:"run" help:"Run a command for as long as a lease is held."`
}

// holderFlags describe the session that takes a lease.
type holderFlags struct {
	TTL  time.Duration `name:"ttl" default:"10s" help:"How long the lease lasts without a renewal."`
	Name string        `placeholder:"NAME" help:"The holder's label (default: host and process id)."`
}

// acquire opens a session and leases prefix to it. If it fails, it leaves no
// session behind. Only a --timeout that was given bounds the wait for a turn.
func (f holderFlags) acquire(ctx context.Context, a *app, c *client.Client, prefix string, wait bool, opts ...client.SessionOption) (*client.Session, *client.Lease, error) {
	bounded, cancel := context.WithTimeout(ctx, a.timeout())
	defer cancel()
	session, err := c.NewSession(bounded, cmp.Or(f.Name, processName("lease")), f.TTL, opts...)
	if err != nil {
		return nil, nil, err
	}
	lease, err := session.TryAcquire(bounded, kv.Prefix(prefix))
	if wait && errors.Is(err, kv.ErrLeased) {
		a.notef("waiting: %v", err)
		if a.Timeout != nil {
			ctx = bounded
		}
		lease, err = session.Acquire(ctx, kv.Prefix(prefix))
	}
	if err != nil {
		_ = session.Close() // if this fails too, the session expires
		return nil, nil, err
	}
	return session, lease, nil
}

// processName labels this process for other people.
func processName(purpose string) string {
	host, _ := os.Hostname() // a label can do without
	return fmt.Sprintf("%s:%.64s:%d", purpose, host, os.Getpid())
}

type leaseAcquireCmd struct {
	Prefix string      `arg:"" help:"The keys to own. They become one range."`
	Holder holderFlags `embed:""`
	Wait   bool        `help:"Wait while the prefix is leased: for ever, unless --timeout is given."`
}

// Run prints the fence and leaves the session to expire.
func (cmd *leaseAcquireCmd) Run(ctx context.Context, a *app) error {
	return a.connect(func(c *client.Client) error {
		session, lease, err := cmd.Holder.acquire(ctx, a, c, cmd.Prefix, cmd.Wait, client.Metadata([]byte(abandonedMark)))
		if err != nil {
			return err
		}
		if cmd.Wait {
			// Part of the TTL has run since the last renewal, and the caller counts
			// on all of it. Should this fail, the caller's next use says so.
			renewing, cancel := context.WithTimeout(lease.Context(), a.timeout())
			defer cancel()
			_ = c.Renew(renewing, lease.Fence())
		}
		if err := a.report(jsonform.FenceOf(lease.Fence()), "%v", lease.Fence()); err != nil {
			return errors.Join(err, session.Close()) // nobody knows the fence
		}
		session.Abandon()
		return nil
	})
}

type leaseRenewCmd struct {
	Fence fenceArg `arg:"" help:"RANGE.TERM.EPOCH, as lease acquire printed it."`
}

// Run renews the session that holds the lease.
func (cmd *leaseRenewCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error { return c.Renew(ctx, cmd.Fence.Fence) })
}

type leaseReleaseCmd struct {
	Fence fenceArg `arg:"" help:"RANGE.TERM.EPOCH, as lease acquire printed it."`
}

// Run releases the lease.
func (cmd *leaseReleaseCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		ranges, err := c.Ranges(ctx, kv.Span{})
		if err != nil {
			return err
		}
		if err := c.Release(ctx, cmd.Fence.Fence); err != nil {
			return err
		}
		endAbandoned(ctx, c, slices.DeleteFunc(ranges, func(r kv.Range) bool { return r.Fence() != cmd.Fence.Fence }))
		return nil
	})
}

type leaseRevokeCmd struct {
	Prefix string `arg:"" help:"The keys to free."`
}

// Run revokes the leases. Finding none is no failure.
func (cmd *leaseRevokeCmd) Run(ctx context.Context, a *app) error {
	return a.call(ctx, func(ctx context.Context, c *client.Client) error {
		ranges, err := c.Ranges(ctx, kv.Prefix(cmd.Prefix))
		if err != nil {
			return err
		}
		if err := c.Revoke(ctx, kv.Prefix(cmd.Prefix)); err != nil {
			return err
		}
		endAbandoned(ctx, c, ranges)
		return nil
	})
}

// endAbandoned ends the sessions that `lease acquire` opened for the given
// ranges, if they hold nothing now. It reports no failure: the command itself
// has taken effect, and the sessions expire in any case.
func endAbandoned(ctx context.Context, c *client.Client, ranges []kv.Range) {
	held := map[kv.SessionID]bool{}
	for _, r := range ranges {
		held[r.Holder] = true
	}
	sessions, _ := c.Sessions(ctx)
	for _, s := range sessions {
		if held[s.ID] && string(s.Metadata) == abandonedMark && s.Leases == 0 && s.Keys == 0 {
			_ = c.EndSession(ctx, s.ID)
		}
	}
}
