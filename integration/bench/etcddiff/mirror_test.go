package etcddiff

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rangestore/rangestore/integration/internal/procs"
)

// TestMoveInWithMakeMirror follows the recipe in docs/etcd.md.
func TestMoveInWithMakeMirror(t *testing.T) {
	program, err := exec.LookPath("etcdctl")
	if err != nil {
		t.Skip("etcdctl is not installed; Debian has it in etcd-client")
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	from, to := startEtcd(t), startRangestore(t)
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	etcdctl := func(endpoint string, args ...string) *exec.Cmd {
		cmd := procs.Command(ctx, program, append([]string{"--endpoints", endpoint, "--dial-timeout", patience.String(), "--command-timeout", patience.String()}, args...)...)
		cmd.Env = []string{} // no variable may aim it elsewhere
		return cmd
	}
	connect := func(endpoint string) *clientv3.Client {
		c, err := clientv3.New(clientv3.Config{Endpoints: []string{endpoint}, Logger: zap.NewNop()})
		must(err)
		t.Cleanup(func() { must(c.Close()) })
		return c
	}
	source, destination := connect(from), connect(to)
	write := func(ops ...clientv3.Op) {
		t.Helper()
		_, err := source.Txn(ctx).Then(ops...).Commit()
		must(err)
	}
	awaitSame := func() {
		t.Helper()
		want, err := etcdctl(from, "get", "", "--prefix", "--hex").Output()
		must(err)
		for {
			got, err := etcdctl(to, "get", "", "--prefix", "--hex").Output()
			if err != nil {
				t.Fatal("waiting for the copy to equal its source:", err)
			} else if bytes.Equal(got, want) {
				return
			}
			time.Sleep(100 * time.Millisecond)
		}
	}

	const batches, batch = 11, 100 // more than one page of the first copy
	for i := range batches {
		var puts []clientv3.Op
		for j := range batch {
			puts = append(puts, clientv3.OpPut(fmt.Sprintf("key/%02d/%02d", i, j), fmt.Sprint(i*j)))
		}
		write(puts...)
	}
	lease, err := source.Grant(ctx, 300)
	must(err)
	write(clientv3.OpPut("\x01binary\xff", "\x00\xff"), clientv3.OpPut("empty", ""), clientv3.OpPut("leased", "x", clientv3.WithLease(lease.ID)))

	mirror := etcdctl(from, "make-mirror", to)
	mirror.Stderr = t.Output()
	must(mirror.Start())
	defer func() { _, _ = mirror.Process.Kill(), mirror.Wait() }() // it runs until it is killed
	awaitSame()
	write(clientv3.OpDelete("key/03/", clientv3.WithPrefix()))
	write(clientv3.OpPut("key/00/00", "changed"), clientv3.OpPut("new", "added"), clientv3.OpDelete("empty"))
	awaitSame()

	all, err := destination.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithCountOnly())
	must(err)
	if want := int64((batches-1)*batch + 3); all.Count != want {
		t.Errorf("the copy has %d keys, want %d", all.Count, want)
	}
	leased, err := destination.Get(ctx, "leased")
	must(err)
	if len(leased.Kvs) != 1 || leased.Kvs[0].Lease != 0 {
		t.Errorf("the manual says that a leased key arrives without its lease: %v", (*pb.RangeResponse)(leased))
	}
}
