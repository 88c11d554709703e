package integration

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/rangestore/rangestore/integration/internal/procs"
	"github.com/rangestore/rangestore/kv"
	"github.com/rangestore/rangestore/rangefollow/replica"
)

const (
	batches, batchKeys, valueSize = 24, 50, 10_000
	dataSize                      = batches * batchKeys * valueSize
)

// overwrite gives every key under data/ a new value.
func (f *fixture) overwrite() {
	for batch := range batches {
		var txn kv.Txn
		for i := range batchKeys {
			value := make([]byte, valueSize)
			_, err := rand.Read(value)
			f.check(err)
			txn.Then = append(txn.Then, kv.Put(fmt.Appendf(nil, "data/%d/%d", i, batch), value))
		}
		_, err := f.client.Txn(f.ctx, txn)
		f.check(err)
	}
}

// killHalfWay runs a follower through a relay, and kills it once it has been
// sent half of the data and no more.
func (f *fixture) killHalfWay(dir string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.check(err)
	follower := f.background("follow", "data/", "--dir", dir, "--endpoints", l.Addr().String())
	defer context.AfterFunc(f.ctx, func() { _ = l.Close() })()
	down, err := l.Accept()
	f.check(err)
	up, err := net.Dial("tcp", f.Nodes[0].ClientAddr)
	f.check(err)
	go func() {
		_, _ = io.Copy(up, down) // until the follower dies
		_ = up.Close()
	}()
	_, err = io.CopyN(down, up, dataSize/2)
	f.check(errors.Join(err, follower.Kill(), down.Close(), l.Close()))
}

// checkCopy compares a stopped copy with the store as of the copy's own LSN, and
// returns that LSN.
func (f *fixture) checkCopy(dir string) uint64 {
	f.t.Helper()
	r, err := replica.OpenReadOnly(dir, nil)
	f.check(err)
	lsn := r.LSN()
	f.check(r.Close())
	if f.run("scan", "--replica", dir, "--json") != f.run("scan", "data/", "--at", fmt.Sprint(lsn), "--json") {
		f.t.Fatalf("the copy differs from the store as of LSN %d", lsn)
	}
	return lsn
}

func TestAFollowerKilledInMidCopyShowsNoHalf(t *testing.T) {
	f := start(t, 1)
	dir := filepath.Join(f.dir, "copy")
	f.overwrite()

	f.killHalfWay(dir)
	out, err := f.Run(f.ctx, "", "scan", "--replica", dir)
	if exit, ok := errors.AsType[*procs.ExitError](err); !ok || exit.Code != 5 || out != "" {
		t.Fatalf("half an image gave %d bytes and %v, want nothing and exit 5", len(out), err)
	}
	f.run("follow", "data/", "--dir", dir, "--once")
	filled := f.checkCopy(dir)

	f.overwrite()
	f.killHalfWay(dir)
	if lsn := f.checkCopy(dir); lsn < filled || lsn >= filled+batches {
		t.Errorf("half a tail left the copy at LSN %d, want from %d to before %d", lsn, filled, filled+batches)
	}
	f.run("follow", "data/", "--dir", dir, "--once")
	if lsn := f.checkCopy(dir); lsn != filled+batches {
		t.Errorf("the copy is at LSN %d, want %d", lsn, filled+batches)
	}
}
