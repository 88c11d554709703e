package compat

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/rangestore/rangestore/internal/backend"
	"github.com/rangestore/rangestore/internal/hidden"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/kv/kvpb"
	"github.com/rangestore/rangestore/rangefollow/replica"
	"github.com/rangestore/rangestore/store"
	"github.com/rangestore/rangestore/store/client"
)

// followed is the replica's span, which both chapters write to.
func followed() kv.Span { return kv.Prefix("data/") }

// chapter is what one run of every kind of command leaves behind.
type chapter struct {
	Prefix string
	// Fence holds Prefix+"leased/", and Stale held it before.
	Fence, Stale string
	// Token may write under Prefix, and Revoked could.
	Token, Revoked string
}

// write fills the fixture with this version's files.
func (f *fixture) write() {
	t, secret := f.t, kv.NewSecret()
	f.Secret, f.RootToken = secret.Reveal(), secret.Token().Reveal()
	f.writeTrimmedHistory()

	s := f.open(nodeDir, forever)
	f.writeChapter(s, "data/flushed/")
	f.writeReplica(s.Client())
	f.serveGroup(s.Client(), "first")
	f.feed(s.Client(), "1")
	f.runPipeline(s.Client(), "1")
	check(t, s.Close())

	// A crash loses the state since its last flush, and keeps the log.
	state, flushed := filepath.Join(f.path(nodeDir), "state"), f.path("flushed")
	check(t, os.CopyFS(flushed, os.DirFS(state)))
	s = f.open(nodeDir, forever)
	f.writeChapter(s, "data/logged/")
	f.feed(s.Client(), "2")
	f.Node = f.contents(s.Client())
	f.Node.History = f.history(s.Client(), f.Node.LSN)
	var backup bytes.Buffer
	must(s.Client().Backup(f.ctx, &backup, client.BackupOptions{}))(t)
	check(t, errors.Join(os.WriteFile(f.path(backupFile), backup.Bytes(), 0o666), s.Close()))
	f.Manifest = manifestLines(must(store.Inspect(f.path(backupFile)))(t))
	check(t, errors.Join(os.RemoveAll(state), os.Rename(flushed, state)))
}

func (f *fixture) writeTrimmedHistory() {
	s := f.open(nodeDir, time.Millisecond)
	for _, value := range []string{"trimmed", "trimmed too", "kept"} {
		f.Since = must(s.Client().Put(f.ctx, []byte("data/old"), []byte(value)))(f.t).LSN + 1
	}
	f.await("a trim", func() bool { return must(s.Client().Ranges(f.ctx, followed()))(f.t)[0].Horizon > 1 })
	check(f.t, s.Close())
}

func (f *fixture) writeChapter(s *store.Store, prefix string) {
	c := s.Client()
	f.writeReceipt(s, prefix+"idempotent")
	f.writeKeys(c, prefix)
	ch := chapter{Prefix: prefix}
	ch.Fence, ch.Stale = f.writeLeases(c, prefix)
	token := func(name string) string {
		return must(c.CreateToken(f.ctx, kv.Grant{Name: name, Right: kv.RightWrite, Prefix: prefix}))(f.t).Reveal()
	}
	name := filepath.Base(prefix)
	ch.Token, ch.Revoked = token(name), token(name+"-revoked")
	check(f.t, c.RevokeToken(f.ctx, name+"-revoked"))
	f.Chapters = append(f.Chapters, ch)
}

// writeReceipt writes under an idempotency key. Its receipt has lapsed by the time
// that a later version meets it, which must still read past it and delete it.
func (f *fixture) writeReceipt(s *store.Store, key string) {
	answer := make(chan *kvpb.Response, 1)
	hidden.Of(s).Backend.Call(&kvpb.Request{
		Idempotency: &kvpb.Idempotency{Key: []byte(key), Fingerprint: []byte("put")},
		Op:          &kvpb.Request_Txn{Txn: &kvpb.Txn{ThenOps: []*kvpb.Op{{Kind: kvpb.Op_KIND_PUT, Key: []byte(key), Value: []byte("once")}}}},
	}, func(resp *kvpb.Response) { answer <- resp })
	check(f.t, backend.DecodeError((<-answer).GetError()))
}

func (f *fixture) writeKeys(c *client.Client, prefix string) {
	t, ctx := f.t, f.ctx
	key := func(name string) []byte { return []byte(prefix + name) }
	must(c.Txn(ctx, kv.Txn{Then: []kv.Op{
		kv.Put(key("text"), []byte("first")), kv.Put(key("empty"), nil), kv.Put(key("\x00\xff bytes"), []byte("\x00\xfe\n")),
		kv.Put(key("large"), bytes.Repeat([]byte(prefix), 8<<10)), kv.Add(key("counter"), 40),
		kv.Put(key("gone"), []byte("soon")), kv.Put(key("swept/1"), []byte("one")), kv.Put(key("swept/2"), []byte("two")),
	}}))(t)
	check(t, c.Split(ctx, key("f"), key("t")))
	must(c.Txn(ctx, kv.Txn{
		If: []kv.Compare{kv.Absent(key("text"))},
		Else: []kv.Op{kv.Add(key("counter"), 2), kv.Delete(key("gone")), kv.DeleteSpan(kv.Prefix(prefix + "swept/")), kv.Nested(kv.Txn{
			If:   []kv.Compare{kv.ValueIs(key("text"), []byte("first"))},
			Then: []kv.Op{kv.Put(key("text"), []byte("second"))},
		})},
	}))(t)
	check(t, c.Merge(ctx, key("t")))
	check(t, c.Guard(ctx, kv.Prefix(prefix+"guarded/")))
}

func (f *fixture) writeLeases(c *client.Client, prefix string) (fence, stale string) {
	t, ctx := f.t, f.ctx
	// A node that starts alone gives each session its whole TTL, so these do not age.
	first := must(c.NewSession(ctx, "first", kv.MaxSessionTTL))(t)
	heir := must(c.NewSession(ctx, "heir", kv.MaxSessionTTL, client.Metadata([]byte(prefix))))(t)
	for name, session := range map[string]*client.Session{"first": first, "heir": heir} {
		put := kv.Put([]byte(prefix+"session/"+name), []byte("alive"))
		put.Session = session.ID()
		must(c.Txn(ctx, kv.Txn{Then: []kv.Op{put}}))(t)
	}
	check(t, must(first.Acquire(ctx, kv.Prefix(prefix+"released/")))(t).Release(ctx))
	must(first.Acquire(ctx, kv.Prefix(prefix+"revoked/")))(t)
	check(t, c.Revoke(ctx, kv.Prefix(prefix+"revoked/")))

	lease := must(first.Acquire(ctx, kv.Prefix(prefix+"leased/")))(t)
	must(lease.Put(ctx, []byte(prefix+"leased/key"), []byte("fenced")))(t)
	passed := must(lease.Transfer(ctx, heir.ID()))(t)
	check(t, errors.Join(c.Renew(ctx, passed), first.Close()))
	return passed.String(), lease.Fence().String()
}

func (f *fixture) writeReplica(c *client.Client) {
	r := must(replica.Open(c, followed(), replica.Options{Dir: f.path(replicaDir)}))(f.t)
	check(f.t, r.WaitCurrent(f.ctx))
	f.Replica, f.ReplicaLSN = f.itemLines(r.Scan(followed())), r.LSN()
	check(f.t, r.Close())
}
