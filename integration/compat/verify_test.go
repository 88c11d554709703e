package compat

import (
	"errors"
	"net"

	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
	"github.com/rangestore/rangestore/store/server"
)

// verify reads all that the fixture holds, and then goes on from it.
func (f *fixture) verify() {
	t := f.t
	if stopped := must(store.Inspect(f.path(nodeDir)))(t); stopped.Unapplied == 0 || stopped.LSN >= f.Node.LSN {
		t.Errorf("the node has no log to replay: %+v", stopped)
	}
	s := f.open(nodeDir, forever)
	c := s.Client()
	got := f.contents(c)
	got.History = f.history(c, got.LSN)
	same(f, "the node", f.Node, got)
	f.verifyTokens(s)
	for _, ch := range f.Chapters {
		f.verifyChapter(c, ch)
	}
	f.verifyReplica(c)
	f.verifyGroup(c)
	f.feed(c, "3")
	f.runPipeline(c, "1", "2", "3")

	written := f.contents(c)
	check(t, s.Close())
	same(f, "the node after further writes and a restart", written, f.contents(f.open(nodeDir, forever).Client()))
	f.verifyBackup()
}

func (f *fixture) verifyChapter(c *client.Client, ch chapter) {
	t := f.t
	key := func(name string) []byte { return []byte(ch.Prefix + name) }
	text := must(c.Get(f.ctx, key("text")))(t)
	same(f, "a value", "second", string(text.Value))
	same(f, "a past value", "first", string(must(c.Get(f.ctx, key("text"), client.At(text.CreateLSN)))(t).Value))
	same(f, "a counter", "43", string(must(c.Txn(f.ctx, kv.Txn{Then: []kv.Op{kv.Add(key("counter"), 1)}}))(t).Ops[0].Items[0].Value))

	f.wantPut(c, key("leased/key"), nil, ch.Fence)
	f.wantPut(c, key("leased/key"), kv.ErrFenced, ch.Stale)
	f.wantPut(c, key("leased/key"), kv.ErrLeased)
	f.wantPut(c, key("guarded/key"), kv.ErrLeased)
	check(t, c.EndSession(f.ctx, must(c.Get(f.ctx, key("session/heir")))(t).Session))
	if _, err := c.Get(f.ctx, key("session/heir")); !errors.Is(err, kv.ErrNotFound) {
		t.Errorf("the key of a session that has ended gives %v", err)
	}
	f.wantPut(c, key("leased/key"), kv.ErrFenced, ch.Fence)
}

func (f *fixture) wantPut(c *client.Client, key []byte, want error, fences ...string) {
	f.t.Helper()
	txn := kv.Txn{Then: []kv.Op{kv.Put(key, []byte("later"))}}
	for _, fence := range fences {
		txn.Fences = append(txn.Fences, must(kv.ParseFence(fence))(f.t))
	}
	if _, err := c.Txn(f.ctx, txn); !errors.Is(err, want) {
		f.t.Errorf("a put of %q under %v gives %v, want %v", key, fences, err, want)
	}
}

func (f *fixture) verifyTokens(s *store.Store) {
	t, srv := f.t, server.New(s, server.Options{})
	listener, served := must(net.Listen("tcp", "127.0.0.1:0"))(t), make(chan error)
	go func() { served <- srv.ServeGRPC(listener) }()
	defer func() { check(t, errors.Join(srv.Close(), <-served)) }()
	put := func(token, key string, want error) {
		c := must(client.Dial(client.Options{Endpoints: []string{listener.Addr().String()}, Token: must(kv.ParseToken(token))(t)}))(t)
		f.wantPut(c, []byte(key), want)
		check(t, c.Close())
	}
	put(f.RootToken, "anywhere", nil)
	for _, ch := range f.Chapters {
		put(ch.Token, ch.Prefix+"allowed", nil)
		put(ch.Token, "elsewhere", kv.ErrDenied)
		put(ch.Revoked, ch.Prefix+"allowed", kv.ErrDenied)
	}
}

func (f *fixture) verifyReplica(c *client.Client) {
	t := f.t
	r := must(replica.OpenReadOnly(f.path(replicaDir), nil))(t)
	same(f, "the replica", f.Replica, f.itemLines(r.Scan(followed())))
	same(f, "the replica's LSN", f.ReplicaLSN, r.LSN())
	check(t, r.Close())

	r = must(replica.Open(c, followed(), replica.Options{Dir: f.path(replicaDir)}))(t)
	defer func() { check(t, r.Close()) }()
	check(t, r.WaitCurrent(f.ctx))
	same(f, "the resumed replica", f.itemLines(c.Scan(f.ctx, followed())), f.itemLines(r.Scan(followed())))
	if stats := r.Stats(); stats.Images > 0 || stats.Records == 0 {
		t.Errorf("the replica did not resume from its positions: %+v", stats.Stats)
	}
}

func (f *fixture) verifyBackup() {
	t := f.t
	same(f, "the backup's manifest", f.Manifest, manifestLines(must(store.Inspect(f.path(backupFile)))(t)))
	same(f, "the backup's LSN", f.Node.LSN, must(store.Restore(f.ctx, f.path(backupFile), f.path("restored"), store.TimelineOptions{}))(t).OldLSN)
	s := f.open("restored", forever)
	got, want := f.contents(s.Client()), f.Node
	want.LSN, want.Ranges = got.LSN, got.Ranges // the timeline is new
	want.SessionKeys, want.Sessions, want.History = nil, nil, nil
	same(f, "the restored backup", want, got)
	f.verifyTokens(s)
	for _, ch := range f.Chapters {
		f.wantPut(s.Client(), []byte(ch.Prefix+"leased/key"), kv.ErrFenced, ch.Fence)
	}
}
