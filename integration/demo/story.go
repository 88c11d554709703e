package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

const (
	orders     = 5000 // keys in the followed range
	events     = 5000 // keys written elsewhere while the follower is away
	missed     = 3    // orders changed while it is away
	exitFenced = 4
)

// story holds what one scene leaves for the next.
type story struct {
	cluster *procs.Cluster
	replica string
	out     io.Writer
	fence   string // the current owner's
}

type followReport struct {
	Records, Images, Bytes int
}

func (s *story) load(ctx context.Context) error {
	s.say("Three nodes run at %s.", strings.Join(s.cluster.Endpoints(), ", "))
	if err := s.fill(ctx, "orders/", orders); err != nil {
		return err
	}
	keys, err := s.run(ctx, "scan", "orders/", "--keys-only")
	if err != nil {
		return err
	}
	if n := len(strings.Fields(keys)); n != orders {
		return fmt.Errorf("loaded %d orders and found %d", orders, n)
	}
	s.say("They hold %d keys under orders/.", orders)
	return nil
}

func (s *story) replaceOwner(ctx context.Context) error {
	s.say("\n1. An owner is replaced, and its late write is refused.")
	old, err := s.run(ctx, "lease", "acquire", "orders/", "--name", "alice", "--ttl", "3s")
	if err != nil {
		return err
	}
	if _, err := s.run(ctx, "put", "orders/0042", "packed by alice", "--fence", old); err != nil {
		return err
	}
	s.say("   alice leases orders/ with fence %s, writes orders/0042, and stalls.", old)

	if s.fence, err = s.run(ctx, "lease", "acquire", "orders/", "--name", "bob", "--ttl", "5m", "--wait"); err != nil {
		return err
	}
	if _, err := s.run(ctx, "put", "orders/0042", "shipped by bob", "--fence", s.fence); err != nil {
		return err
	}
	s.say("   Her lease expires. bob gets fence %s and writes orders/0042.", s.fence)

	_, err = s.run(ctx, "put", "orders/0042", "cancelled by alice", "--fence", old)
	if err == nil {
		return errors.New("the replaced owner's write was accepted")
	}
	refusal, ok := errors.AsType[*procs.ExitError](err)
	if !ok || refusal.Code != exitFenced {
		return err
	}
	s.say("   alice wakes and writes again: %s", strings.TrimPrefix(refusal.Message, "rangestore: "))
	return s.show(ctx, "orders/0042", "shipped by bob")
}

func (s *story) killLeader(ctx context.Context) error {
	s.say("\n2. The leader is killed. The data and the lease survive.")
	old, err := s.cluster.Leader(ctx)
	if err != nil {
		return err
	}
	if err := old.Kill(); err != nil {
		return err
	}
	killed := time.Now()
	if _, err := s.run(ctx, "put", "orders/0043", "shipped by bob", "--fence", s.fence); err != nil {
		return err
	}
	pause := time.Since(killed)
	successor, err := s.cluster.Leader(ctx)
	if err != nil {
		return err
	}
	if successor == old {
		return fmt.Errorf("%s is dead and still named as the leader", old.Name)
	}
	s.say("   kill -9 %s. %s leads, and bob's next write, under the same fence, takes %.1f s.", old.Name, successor.Name, pause.Seconds())
	return s.show(ctx, "orders/0042", "shipped by bob")
}

func (s *story) resumeFollower(ctx context.Context) error {
	s.say("\n3. A restarted follower receives only what it missed.")
	first, err := s.follow(ctx)
	if err != nil {
		return err
	}
	s.say("   A follower copies orders/ (%d bytes) and stops.", first.Bytes)

	for i := range missed {
		if _, err := s.run(ctx, "put", fmt.Sprintf("orders/%04d", i), "refunded", "--fence", s.fence); err != nil {
			return err
		}
	}
	if err := s.fill(ctx, "events/", events); err != nil {
		return err
	}
	s.say("   Meanwhile %d orders change, and %d keys elsewhere.", missed, events)

	second, err := s.follow(ctx)
	if err != nil {
		return err
	}
	if second.Records != missed || second.Images != 0 || second.Bytes > first.Bytes/100 {
		return fmt.Errorf("the follower missed %d records and was sent %+v", missed, second)
	}
	s.say("   Started again, it receives %d records (%d bytes), and its copy equals the store.", second.Records, second.Bytes)
	return nil
}

// follow brings the replica up to date, and checks it against the store.
func (s *story) follow(ctx context.Context) (report followReport, err error) {
	out, err := s.run(ctx, "follow", "orders/", "--dir", s.replica, "--once", "--json")
	if err != nil {
		return report, err
	}
	copied, copyErr := s.run(ctx, "scan", "--replica", s.replica, "--json")
	stored, storeErr := s.run(ctx, "scan", "orders/", "--json")
	if err := errors.Join(copyErr, storeErr, json.Unmarshal([]byte(out), &report)); err != nil {
		return report, err
	}
	if copied != stored {
		return report, errors.New("the follower's copy differs from the store")
	}
	return report, nil
}

// fill writes n keys of 200 bytes in one transaction.
func (s *story) fill(ctx context.Context, prefix string, n int) error {
	puts := make([]string, n)
	for i := range puts {
		puts[i] = fmt.Sprintf(`{"op": "put", "key": "%s%04d", "value": "%0200d"}`, prefix, i, i)
	}
	_, err := s.cluster.Run(ctx, `{"then": [`+strings.Join(puts, ",")+`]}`, "txn")
	return err
}

// show prints a key's value, which must be want.
func (s *story) show(ctx context.Context, key, want string) error {
	got, err := s.run(ctx, "get", key)
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("%s is %q, and should be %q", key, got, want)
	}
	s.say("   %s is still %q.", key, got)
	return nil
}

func (s *story) run(ctx context.Context, args ...string) (string, error) {
	out, err := s.cluster.Run(ctx, "", args...)
	return strings.TrimSpace(out), err
}

func (s *story) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format+"\n", args...) // the checks hold whether or not anybody reads
}
