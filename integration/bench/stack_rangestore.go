package main

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow"
	"github.com/rangestore/rangestore/store/client"
)

const sessionTTL = 30 * time.Second

// rangestore is the stack under test. Flags are added to `serve`.
type rangestore struct {
	binary string
	flags  []string
}

func (b *bench) ours(flags ...string) rangestore { return rangestore{b.binary, flags} }

func (rangestore) name() string              { return "rangestore" }
func (rangestore) readyURL(m *member) string { return "http://" + m.httpAddr + "/readyz" }
func (rangestore) transferMessage() string   { return "brought a member up to date" }

// The client finds the leader by itself.
func (rangestore) routes() []route { return []route{allEndpoints} }

func (s rangestore) command(m *member, all []*member) []string {
	var join []string
	for _, peer := range all {
		join = append(join, peer.advertised)
	}
	return append([]string{
		s.binary, "serve", "--dir", m.dir, "--name", m.name,
		"--client-addr", m.clientAddr, "--http-addr", m.httpAddr, "--peer-addr", m.peerAddr, "--advertise", m.advertised,
		"--join", strings.Join(join, ","), "--expect", strconv.Itoa(len(all)),
	}, s.flags...)
}

func (rangestore) dial(endpoints []string) (conn, error) { return dialRangestore(endpoints) }

type rangestoreConn struct {
	client *client.Client
	// Set by own, before any put. The leases are in key order, and ends[i] is
	// where leases[i] ends.
	session *client.Session
	leases  []*client.Lease
	ends    [][]byte
}

func dialRangestore(endpoints []string) (*rangestoreConn, error) {
	c, err := client.Dial(client.Options{Endpoints: endpoints})
	return &rangestoreConn{client: c}, err
}

func (c *rangestoreConn) leader(ctx context.Context) (string, error) {
	status, err := c.client.Status(ctx)
	return status.Leader, err
}

func (c *rangestoreConn) split(ctx context.Context, parts []dataset) error {
	var keys [][]byte
	for _, part := range parts[1:] {
		keys = append(keys, part.key(0))
	}
	return c.client.Split(ctx, keys...)
}

func (c *rangestoreConn) own(ctx context.Context, parts []dataset) (err error) {
	opening, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if c.session, err = c.client.NewSession(opening, "bench", sessionTTL); err != nil {
		return err
	}
	c.leases, c.ends = make([]*client.Lease, len(parts)), make([][]byte, len(parts))
	return each(ctx, manyCallers, len(parts), func(ctx context.Context, i int) (err error) {
		c.ends[i] = parts[i].span().End
		c.leases[i], err = c.session.TryAcquire(ctx, parts[i].span())
		return err
	})
}

func (c *rangestoreConn) put(ctx context.Context, key, value []byte) error {
	put := c.client.Put
	if c.session != nil {
		put = c.leases[sort.Search(len(c.ends), func(i int) bool { return bytes.Compare(key, c.ends[i]) < 0 })].Put
	}
	_, err := put(ctx, key, value)
	return err
}

func (c *rangestoreConn) putAll(ctx context.Context, items []kv.Item) error {
	ops := make([]kv.Op, len(items))
	for i, item := range items {
		ops[i] = kv.Put(item.Key, item.Value)
	}
	_, err := c.client.Txn(ctx, kv.Txn{Then: ops})
	return err
}

func (c *rangestoreConn) get(ctx context.Context, key []byte) ([]byte, error) {
	item, err := c.client.Get(ctx, key)
	return item.Value, err
}

func (c *rangestoreConn) scan(ctx context.Context, span kv.Span, level consistency) iter.Seq2[kv.Item, error] {
	if level == local {
		return c.client.Scan(ctx, span, client.Stale())
	}
	return c.client.Scan(ctx, span)
}

func (c *rangestoreConn) watch(ctx context.Context, span kv.Span) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for event, err := range c.client.Follow(ctx, span, rangefollow.Options{FromNow: true}) {
			var changes int
			for _, record := range event.Records {
				changes += len(record.Changes)
			}
			if !yield(changes, err) {
				return
			}
		}
	}
}

func (c *rangestoreConn) Close() error {
	var err error
	if c.session != nil {
		err = c.session.Close()
	}
	return errors.Join(err, c.client.Close())
}
