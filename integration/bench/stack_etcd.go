package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"os"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdmain"
	"go.uber.org/zap"

	"github.com/rangestore/rangestore/kv"
)

const (
	// etcdCommand, as the first argument, makes this program an etcd server.
	etcdCommand = "etcd"
	thisProgram = "/proc/self/exe"

	// bigQuota lets etcd hold the data sets that come near its default of 2 GiB.
	bigQuota     = "--quota-backend-bytes=8589934592"
	bigQuotaNote = "etcd's backend quota is raised to 8 GiB."
)

// runEtcd is etcd's own main, less the settings that it would take from the environment.
func runEtcd(args []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "ETCD_") {
			if err := os.Unsetenv(name); err != nil {
				log.Fatal(err)
			}
		}
	}
	etcdmain.Main(args)
}

// etcd is the stack to compare with, given as the flags that are not its defaults.
type etcd []string

func (etcd) name() string              { return "etcd" }
func (etcd) readyURL(m *member) string { return "http://" + m.clientAddr + "/readyz" }
func (etcd) transferMessage() string   { return `"applied snapshot"` }
func (etcd) routes() []route           { return []route{allEndpoints, leaderOnly} }

func (flags etcd) command(m *member, all []*member) []string {
	var peers []string
	for _, peer := range all {
		peers = append(peers, peer.name+"=http://"+peer.advertised)
	}
	return append([]string{
		thisProgram, etcdCommand, "--data-dir", m.dir, "--name", m.name,
		"--listen-client-urls", "http://" + m.clientAddr, "--advertise-client-urls", "http://" + m.clientAddr,
		"--listen-peer-urls", "http://" + m.peerAddr, "--initial-advertise-peer-urls", "http://" + m.advertised,
		"--initial-cluster", strings.Join(peers, ","),
	}, flags...)
}

func (etcd) dial(endpoints []string) (conn, error) {
	c, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	return etcdConn{c}, err
}

type etcdConn struct{ client *clientv3.Client }

func (c etcdConn) leader(ctx context.Context) (string, error) {
	status, err := c.client.Status(ctx, c.client.Endpoints()[0])
	if err != nil {
		return "", err
	}
	list, err := c.client.MemberList(ctx)
	if err != nil {
		return "", err
	}
	for _, m := range list.Members {
		if m.ID == status.Leader {
			return m.Name, nil
		}
	}
	return "", nil
}

// etcd has no ranges, and its puts are spared the compare that would fence them.
func (etcdConn) split(context.Context, []dataset) error { return nil }
func (etcdConn) own(context.Context, []dataset) error   { return nil }

func (c etcdConn) put(ctx context.Context, key, value []byte) error {
	_, err := c.client.Put(ctx, string(key), string(value))
	return err
}

func (c etcdConn) putAll(ctx context.Context, items []kv.Item) error {
	ops := make([]clientv3.Op, len(items))
	for i, item := range items {
		ops[i] = clientv3.OpPut(string(item.Key), string(item.Value))
	}
	_, err := c.client.Txn(ctx).Then(ops...).Commit()
	return err
}

func (c etcdConn) get(ctx context.Context, key []byte) ([]byte, error) {
	resp, err := c.client.Get(ctx, string(key))
	if err != nil {
		return nil, err
	}
	if len(resp.Kvs) == 0 {
		return nil, fmt.Errorf("key %s: %w", key, kv.ErrNotFound)
	}
	return resp.Kvs[0].Value, nil
}

func (c etcdConn) scan(ctx context.Context, span kv.Span, level consistency) iter.Seq2[kv.Item, error] {
	opts := []clientv3.OpOption{clientv3.WithRange(string(span.End))}
	if level == local {
		opts = append(opts, clientv3.WithSerializable())
	}
	return func(yield func(kv.Item, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		chunks, err := c.client.GetStream(ctx, string(span.Start), opts...)
		if err != nil {
			yield(kv.Item{}, err)
			return
		}
		defer func() {
			cancel()
			for range chunks { // the client's goroutine ends only once it is drained
				continue
			}
		}()
		for chunk := range chunks {
			if err := chunk.Err(); err != nil {
				yield(kv.Item{}, err)
				return
			}
			for _, item := range chunk.GetKvs() {
				if !yield(kv.Item{Key: item.Key, Value: item.Value}, nil) {
					return
				}
			}
		}
	}
}

func (c etcdConn) watch(ctx context.Context, span kv.Span) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		for resp := range c.client.Watch(ctx, string(span.Start), clientv3.WithRange(string(span.End)), clientv3.WithCreatedNotify()) {
			if !yield(len(resp.Events), resp.Err()) {
				return
			}
		}
		yield(0, errors.Join(errors.New("the watch has ended"), ctx.Err()))
	}
}

func (c etcdConn) Close() error { return c.client.Close() }
